/* The files in page/, which the build turns into arrays. */
#ifndef CLI_REPORT_PAGE_H
#define CLI_REPORT_PAGE_H

/* In the order in which they run. X(name) is page/name.js. */
#define CLI_PAGE_SCRIPTS(X) \
    X(sizes)                \
    X(views) X(fates) X(costs) X(layout) X(painter) X(viewport) X(charts) X(list) X(details) X(main)

#define CLI_DECLARE_SCRIPT(name) extern const char cli_page_##name[];
CLI_PAGE_SCRIPTS(CLI_DECLARE_SCRIPT)
extern const char cli_page_index[], cli_page_style[];

#endif
