#include "memspy/dump/locals.h"

#include "memspy/python/frame.h"
#include "memspy/python/repr.h"

void ms_locals_read(struct ms_object_reader *object_reader, const ms_places *places, ms_locals *ret)
{
    ms_dict_items items = {0};
    ms_vec_each(place, places) {
        ms_variables variables = {0};
        ms_frame_variables(object_reader, place->frame, &items);
        ms_vec_each(item, &items)
            ms_vec_push(&variables,
                        (struct ms_variable){ms_str_text(object_reader->objects, item->key)
                                                 ?: ms_strdup("?"),
                                             ms_repr(object_reader, item->value)});
        ms_vec_push(ret, variables);
    }
    ms_vec_free(&items);
}
