//! Reads that many documents make alike, such as of the versions that EKS offers.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OnceCell;

/// The reads that are under way. A result is kept only until all who waited for it have it, so it is
/// never older than one call.
#[derive(Default)]
pub(crate) struct SharedReads(Mutex<HashMap<String, Weak<dyn Any + Send + Sync>>>);

impl SharedReads {
    fn cell<T: Send + Sync + 'static>(&self, key: String) -> Arc<OnceCell<T>> {
        let mut reads = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reads.retain(|_, read| read.strong_count() > 0);
        let running = reads.get(&key).and_then(|it| it.upgrade()?.downcast::<OnceCell<T>>().ok());
        let running = running.filter(|cell| !cell.initialized());
        running.unwrap_or_else(|| {
            let cell = Arc::new(OnceCell::new());
            reads.insert(key, Arc::<OnceCell<T>>::downgrade(&cell));
            cell
        })
    }

    pub(crate) async fn read<T: Clone + Send + Sync + 'static>(
        &self,
        key: String,
        read: impl Future<Output = T>,
    ) -> T {
        self.cell(key).get_or_init(|| read).await.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_read_that_is_under_way_is_shared() {
        let reads = SharedReads::default();
        let read = |key: &str, result: Result<u8, u8>| {
            reads.read(key.to_owned(), async move {
                tokio::task::yield_now().await;
                result
            })
        };
        let together = tokio::join!(read("a", Ok(1)), read("a", Ok(2)), read("b", Ok(3)));
        assert_eq!(together, (Ok(1), Ok(1), Ok(3)));
        assert_eq!(tokio::join!(read("a", Err(4)), read("a", Ok(5))), (Err(4), Err(4)));
    }
}
