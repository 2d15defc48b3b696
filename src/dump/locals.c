#include "memspy/dump/locals.h"

#include "memspy/python/frame.h"
#include "memspy/python/repr.h"

void ms_locals_read(struct ms_lens *lens, const ms_places *places, ms_locals *ret)
{
    ms_dict_items items = {0};
    ms_vec_each(place, places) {
        ms_variables variables = {0};
        ms_frame_variables(lens, place->frame, &items);
        ms_vec_each(item, &items)
            ms_vec_push(&variables, (struct ms_variable){ms_str_text(lens->objects, item->key)
                                                             ?: ms_strdup("?"),
                                                         ms_repr(lens, item->value)});
        ms_vec_push(ret, variables);
    }
    ms_vec_free(&items);
}
