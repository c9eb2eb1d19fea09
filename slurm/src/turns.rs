//! Lets only so many of a program's commands run at once.

use std::sync::{Condvar, Mutex, PoisonError};

#[derive(Debug)]
pub(crate) struct Turns {
    free: Mutex<usize>,
    freed: Condvar,
}

pub(crate) struct Turn<'a>(&'a Turns);

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self {
            free: Mutex::new(at_once),
            freed: Condvar::new(),
        }
    }

    pub fn take(&self) -> Turn<'_> {
        let free = self.free.lock().unwrap_or_else(PoisonError::into_inner);
        let free = self.freed.wait_while(free, |free| *free == 0);
        *free.unwrap_or_else(PoisonError::into_inner) -= 1;
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.free.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.0.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn everybody_gets_a_turn_and_never_too_many_at_once() {
        let (turns, inside) = (Turns::new(3), AtomicUsize::new(0));
        let visit = || {
            let _turn = turns.take();
            let company = inside.fetch_add(1, SeqCst) + 1;
            std::thread::sleep(std::time::Duration::from_millis(2));
            inside.fetch_sub(1, SeqCst);
            company
        };
        std::thread::scope(|scope| {
            for thread in [(); 40].map(|()| scope.spawn(visit)) {
                assert!(thread.join().unwrap() <= 3);
            }
        });
    }
}
