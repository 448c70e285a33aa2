/* Combines the TERMs of each line. A whole line may be cut into several, of `extent` terms each. */
const u32 whole_line = rest(own_line, whole_lines), skipped = quot(own_line, whole_lines) * extent;
real total = IDENTITY;
EACH(j) if (skipped + j < whole_extent) {
    real term;
    TERM(term, whole_line, (skipped + j));
    total = COMBINE(total, term);
}
SHARE(shares, total, COMBINE);
if (leads) STORE(RESULT_AT(own_line), FINISH(total));
