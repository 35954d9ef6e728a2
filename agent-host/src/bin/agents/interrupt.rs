//! Ctrl-C cancels the work in progress. If there is none, or it is pressed again, the process exits.

use std::io;
use std::sync::{Arc, Mutex};

use agent_core::CancellationToken;
use agent_core::sync::lock;

use crate::Exit;

#[derive(Clone, Default)]
pub(crate) struct Interrupts(Arc<Mutex<Option<CancellationToken>>>);

impl Interrupts {
    pub(crate) fn listen() -> io::Result<Self> {
        let interrupts = Self::default();
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()?];
        for mut signal in signals {
            let interrupts = interrupts.clone();
            tokio::spawn(async move {
                while signal.recv().await.is_some() {
                    match interrupts.replace(None) {
                        Some(work) => work.cancel(),
                        None => std::process::exit(Exit::Failed as i32),
                    }
                }
            });
        }
        Ok(interrupts)
    }

    /// Runs work that stops when its token is cancelled.
    pub(crate) async fn during<F: IntoFuture>(
        &self,
        work: impl FnOnce(CancellationToken) -> F,
    ) -> F::Output {
        let token = CancellationToken::new();
        self.replace(Some(token.clone()));
        let output = work(token).await;
        self.replace(None);
        output
    }

    fn replace(&self, token: Option<CancellationToken>) -> Option<CancellationToken> {
        std::mem::replace(&mut lock(&self.0), token)
    }
}
