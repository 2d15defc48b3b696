mod demo {
    pub struct Worker(pub u64);

    impl Worker {
        #[inline(never)]
        pub fn work(&mut self, next: extern "C" fn()) {
            next();
            self.0 += 1;
        }
    }
}

#[no_mangle]
pub extern "C" fn public_hop(next: extern "C" fn()) -> u64 {
    let mut worker = demo::Worker(0);
    worker.work(next);
    worker.0
}
