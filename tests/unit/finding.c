/* What a word matches in a command line, and which container a cgroup names. */
#include "memspy/base/alloc.h"
#include "memspy/cli/command_words.h"
#include "memspy/target/container.h"
#include "suites.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

START_TEST(words_match_whole)
{
    static const struct {
        const char *word, *text;
        enum ms_word_match match;
    } cases[] = {
        {"app.py", "python3 /srv/app.py --debug", MS_WORD_WHOLE},
        {"app", "python3 app.py", MS_WORD_WHOLE},
        {"app.py", "python3 my_app.py my-app.py my.app.py", MS_WORD_IN_PART},
        {"app.py", "python3 my_app.py app.py", MS_WORD_WHOLE},
        {"shop", "gunicorn: worker [shop.wsgi:application]", MS_WORD_WHOLE},
        {"celery", "[celeryd: celery@web1:MainProcess]", MS_WORD_WHOLE},
        {"uwsgi", "uWSGI worker 1", MS_WORD_WHOLE},
        {"worker 1", "uWSGI worker 12", MS_WORD_IN_PART},
        {"manage.py runserver", "python manage.py runserver", MS_WORD_WHOLE},
        {"/srv/", "python /opt/srv/app.py", MS_WORD_WHOLE},
        {"mail", "celery --queues=mail,sms", MS_WORD_WHOLE},
        {"caf", "python caf\xc3\xa9.py", MS_WORD_IN_PART},
        {"python", "a title", MS_WORD_WHOLE},
        {"python3", "a title", MS_WORD_WHOLE},
        {"python3.1", "a title", MS_WORD_ABSENT},
        {"pyth", "a title", MS_WORD_ABSENT},
    };
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        struct ms_command_line line = {cases[i].text, "/usr/bin/python3.12", "/srv"};
        ck_assert_msg(ms_word_match(cases[i].word, NULL, line) == cases[i].match, "%s in %s",
                      cases[i].word, cases[i].text);
    }
}
END_TEST

START_TEST(a_path_matches_the_same_file)
{
    struct ms_command_line line = {"python ./app.py", "/usr/bin/python", "/srv"};
    ck_assert_int_eq(ms_word_match("../srv/app.py", "/srv/app.py", line), MS_WORD_WHOLE);
    ck_assert_int_eq(ms_word_match("/opt/app.py", "/opt/app.py", line), MS_WORD_ABSENT);
}
END_TEST

START_TEST(cgroups_name_containers)
{
    static const char *const cases[][2] = {
        {"4:memory:/docker/" ID "\n0::/\n", "0123456789ab"},
        {"0::/system.slice/docker-" ID ".scope\n", "0123456789ab"},
        {"0::/machine.slice/libpod-" ID ".scope/container\n", "0123456789ab"},
        {"0::/../../kubepods-pod1_2.slice/cri-containerd-" ID ".scope\n", "0123456789ab"},
        {"0::/lxc.payload.web/system.slice/shop.service\n", "web"},
        {"0::/machine.slice/systemd-nspawn@web.service/payload\n", "web"},
        {"0::/machine.slice/machine-web.scope/payload\n", "web"},
        {"0::/system.slice/machine-learning.service\n", ""},
        {"0::/user.slice/user-1000.slice/session-3.scope\n", ""},
    };
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        struct ms_container_name name = ms_container_in_cgroups(cases[i][0]);
        ck_assert_str_eq(name.text, cases[i][1]);
    }
}
END_TEST

Suite *finding_suite(void)
{
    return SUITE_OF("finding", words_match_whole, a_path_matches_the_same_file,
                    cgroups_name_containers);
}
