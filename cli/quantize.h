/* tazza convert --quantize */
#ifndef CLI_QUANTIZE_H
#define CLI_QUANTIZE_H

#include "cli.h"
#include "formats/formats.h"

/* Refuses flags and operands that do not fit together, before a large model is loaded. */
tazza_status cli_check_quantize_usage(cli_call *call);
/* Writes the quantised form of the document to the second operand, and prints the report. */
tazza_status cli_quantize(cli_call *call, tz_document document);

#endif
