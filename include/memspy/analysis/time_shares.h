/* Divides a profile's time among the user's own lines, packages and imports. For the reports. */
#pragma once

#include "memspy/analysis/blame.h"
#include "memspy/analysis/call_tree.h"
#include "memspy/profile/origin.h"

struct ms_package_time {
    char *name;
    enum ms_origin origin;
    struct ms_weights weights; /* the total is only for imports, which include those they make */
};

typedef MS_VEC(struct ms_package_time) ms_package_times;

/* Each list is largest first. */
struct ms_time_shares {
    ms_lines own_lines; /* with the time of the libraries that they call, but not of collections */
    ms_package_times packages; /* a library has the time of the standard modules that it calls */
    ms_package_times imports;  /* by top-level package */
    uint64_t in_imports;
    uint64_t in_gc;
};

struct ms_time_shares ms_time_shares_find(const struct ms_profile *profile);
void ms_time_shares_free(struct ms_time_shares *shares);
