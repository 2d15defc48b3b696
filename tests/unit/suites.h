/* Each file of unit tests gives one suite. */
#pragma once

#include <check.h>

Suite *base_suite(void);
Suite *unwind_suite(void);
Suite *machine_code_suite(void);
Suite *names_suite(void);
Suite *target_suite(void);
Suite *tracer_suite(void);
Suite *handlers_suite(void);
Suite *freeze_suite(void);
Suite *guards_suite(void);
Suite *sizes_suite(void);
Suite *page_samples_suite(void);
Suite *overhead_suite(void);
Suite *tracking_suite(void);
Suite *python_suite(void);
Suite *allocators_suite(void);
Suite *malloc_layouts_suite(void);
Suite *musl_suite(void);
Suite *sample_suite(void);
Suite *dump_suite(void);
Suite *capture_suite(void);
Suite *heap_suite(void);
Suite *report_suite(void);
Suite *net_suite(void);
Suite *fleet_suite(void);
Suite *daemon_suite(void);
Suite *stalls_suite(void);
Suite *finding_suite(void);
Suite *values_suite(void);

/* A suite of the tests in a list that ends with NULL. */
Suite *suite_of(const char *name, const TTest *const *tests);

#define SUITE_OF(name, ...) suite_of(name, (const TTest *const[]){__VA_ARGS__, NULL})
