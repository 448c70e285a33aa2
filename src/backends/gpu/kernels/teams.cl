/* A work-group is split into teams, and each takes a line of `extent` elements. A team's members are
 * neighbours if the line's elements are; otherwise neighbours take neighbouring lines. */
const u32 team = 1u << team_shift, teams = 1u << teams_shift;
const u32 member = contiguous ? THREAD & (team - 1) : THREAD >> teams_shift;
const u32 slot = contiguous ? THREAD >> team_shift : THREAD & (teams - 1);
const u32 own_line = GROUP * teams + slot, first_share = slot << team_shift;
const u32 end = own_line < lines ? extent : 0;
const bool leads = own_line < lines && !member;
LOCAL real shares[THREADS];

#define EACH(j) for (u32 j = member; j < end; j += team)

/* Gives every member the combination of all their values. Sixteen of them do the first stage. */
#define SHARE(all, value, JOIN)                                                               \
    all[first_share + member] = value;                                                        \
    BARRIER;                                                                                  \
    for (u32 s = member + 16; member < 16 && s < team; s += 16)                               \
        all[first_share + member] = JOIN(all[first_share + member], all[first_share + s]);    \
    BARRIER;                                                                                  \
    value = all[first_share];                                                                 \
    for (u32 s = 1; s < 16 && s < team; s++) value = JOIN(value, all[first_share + s]);       \
    BARRIER
