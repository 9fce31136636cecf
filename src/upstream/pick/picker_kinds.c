/* The table of every balancing algorithm. See picker.h. */
#include "upstream/pick/picker.h"

#define POINT_TO_PICKER(name) &name##_picker,
const struct picker_kind *const picker_kinds[] = {PICKERS(POINT_TO_PICKER) NULL};
