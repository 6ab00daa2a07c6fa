//! crab ROUNDS: burns in a method, on a second thread.

mod kitchen {
    pub struct Oven;

    impl Oven {
        #[inline(never)]
        pub fn bake(&self, mut dough: u64) -> u64 {
            for _ in 0..100_000 {
                dough = (dough ^ (dough >> 7)).wrapping_mul(6364136223846793005);
            }
            dough
        }
    }
}

fn main() {
    let rounds: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    let baker = std::thread::spawn(move || {
        let mut dough = 1;
        for _ in 0..rounds {
            dough = kitchen::Oven.bake(dough);
        }
        dough
    });
    std::process::exit((baker.join().unwrap() == 0) as i32);
}
