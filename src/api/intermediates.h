#include "graph/intermediates.h"
