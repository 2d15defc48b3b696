#include "memspy/cli/exit_status.h"

#include "memspy/base/messages.h"
#include "memspy/base/shortage.h"

int ms_print_error(const struct ms_error *err)
{
    /* After a shortage, a failure that blames the target or a file may be only its effect. */
    struct ms_error shortage;
    if (err->kind != MS_ERR_USAGE && err->kind != MS_ERR_NO_ROOM &&
        ms_shortage_take(&shortage) < 0 && err->kind != MS_ERR_SHORTAGE)
        err = &shortage;
    ms_say("memspy: %s", err->text);
    return err->kind == MS_ERR_USAGE ? MS_EXIT_USAGE : MS_EXIT_FAILED;
}
