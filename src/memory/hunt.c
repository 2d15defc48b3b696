#include "memspy/memory/hunt.h"

#include "memspy/base/clock.h"

double ms_kit_lot(struct ms_kit *kit)
{
    return ((double)(ms_hash_pair(kit->random++, 0) >> 12) + 0.5) * 0x1p-52;
}

uint64_t ms_hunt_word(const struct ms_hunt *hunt, uint64_t address)
{
    uint64_t word;
    return ms_peek(ms_hunt_reader(hunt), address, &word, sizeof(word)) ? word : 0;
}

void ms_hunt_init(struct ms_hunt *hunt, struct ms_kit *kit, struct ms_sampled_process *sampled,
                  struct ms_account *account, double share)
{
    *hunt = (struct ms_hunt){.kit = kit,
                             .sampled = sampled,
                             .account = account,
                             .budget = {.share = share, .time = ms_now()}};
}

void ms_hunt_deinit(struct ms_hunt *hunt)
{
    ms_account_close(hunt->account);
    ms_vec_each(block, &hunt->for_roster)
        ms_birth_release(block->birth);
    ms_vec_free(&hunt->for_roster);
}
