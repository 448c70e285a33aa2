/* Near misses. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

enum { LONGEST_WORD = 64 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, whatever the letters' case. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size) {
    uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_size; i++)
        for (size_t j = 0; j <= b_size; j++) {
            int64_t best = (int64_t)(i + j);
            if (i > 0 && j > 0) {
                best = tz_min(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = tz_min(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            }
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = tz_min(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    return cost[a_size][b_size];
}

void cli_guess_offer(cli_guess *guess, const char *candidate) {
    const char *word = guess->word + strspn(guess->word, "-");
    const char *bare = candidate + strspn(candidate, "-");
    size_t word_size = strlen(word), bare_size = strlen(bare);
    if (word_size > LONGEST_WORD || bare_size > LONGEST_WORD) return;
    size_t distance = edit_distance(word, word_size, bare, bare_size);
    bool abbreviates = word_size >= 3 && !strncasecmp(word, bare, word_size);
    if (!abbreviates && distance > (word_size + 1) / 3) return;
    if (guess->best && distance >= guess->distance) return;
    guess->best = candidate;
    guess->distance = distance;
}

tz_label cli_show_guess(const cli_guess *guess) {
    tz_label label = {0};
    if (guess->best) tz_label_add(&label, "; did you mean %s?", guess->best);
    return label;
}
