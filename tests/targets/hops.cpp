namespace demo
{

template <typename T> struct Worker {
    static inline __attribute__((always_inline)) void inlined(void (*next)())
    {
        next();
        count++;
    }
    static __attribute__((noinline)) void work(void (*next)())
    {
        inlined(next);
        count++;
    }
    static inline volatile T count;
};

} // namespace demo

extern "C" void public_hop(void (*next)())
{
    demo::Worker<int>::work(next);
    demo::Worker<int>::count++;
}
