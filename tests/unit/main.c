#include <stdlib.h>

#include "suites.h"

Suite *suite_of(const char *name, const TTest *const *tests)
{
    Suite *suite = suite_create(name);
    TCase *all = tcase_create(name);
    tcase_set_timeout(all, getenv("MEMSPY_STOPS") ? 0 : 120);
    for (; *tests; tests++)
        tcase_add_test(all, *tests);
    suite_add_tcase(suite, all);
    return suite;
}

int main(void)
{
    SRunner *runner = srunner_create(base_suite());
    srunner_add_suite(runner, unwind_suite());
    srunner_add_suite(runner, machine_code_suite());
    srunner_add_suite(runner, names_suite());
    srunner_add_suite(runner, target_suite());
    srunner_add_suite(runner, tracer_suite());
    srunner_add_suite(runner, handlers_suite());
    srunner_add_suite(runner, freeze_suite());
    srunner_add_suite(runner, guards_suite());
    srunner_add_suite(runner, sizes_suite());
    srunner_add_suite(runner, page_samples_suite());
    srunner_add_suite(runner, overhead_suite());
    srunner_add_suite(runner, tracking_suite());
    srunner_add_suite(runner, python_suite());
    srunner_add_suite(runner, allocators_suite());
    srunner_add_suite(runner, malloc_layouts_suite());
    srunner_add_suite(runner, musl_suite());
    srunner_add_suite(runner, sample_suite());
    srunner_add_suite(runner, dump_suite());
    srunner_add_suite(runner, capture_suite());
    srunner_add_suite(runner, heap_suite());
    srunner_add_suite(runner, report_suite());
    srunner_add_suite(runner, net_suite());
    srunner_add_suite(runner, fleet_suite());
    srunner_add_suite(runner, daemon_suite());
    srunner_add_suite(runner, stalls_suite());
    srunner_add_suite(runner, finding_suite());
    srunner_add_suite(runner, values_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
