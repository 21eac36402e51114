//! Carries calls from the HTTP handlers to the scheduler's loop, and answers back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tokio::sync::{mpsc, oneshot};

use crate::model::HashMap;
use crate::scheduler::{Answer, ExtenderRequest, Input, RequestId};

enum Message {
    Call(RequestId, Box<ExtenderRequest>, oneshot::Sender<Answer>),
    HungUp(RequestId),
}

/// Each connection has at most one call open, which bounds the channel.
pub fn line() -> (Line, Calls) {
    let (sender, messages) = mpsc::unbounded_channel();
    let is_open = Arc::<AtomicBool>::default();
    let line = Line { sender, is_open: is_open.clone(), calls: AtomicU64::new(0) };
    (line, Calls { messages, is_open, callers: HashMap::default() })
}

/// The handlers' end.
pub struct Line {
    sender: mpsc::UnboundedSender<Message>,
    is_open: Arc<AtomicBool>,
    calls: AtomicU64,
}

struct HangUpOnDrop<'a>(&'a Line, Option<RequestId>);

impl Drop for HangUpOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.1 {
            drop(self.0.sender.send(Message::HungUp(id)));
        }
    }
}

impl Line {
    /// Dropping it hangs up.
    pub async fn ask(&self, call: ExtenderRequest) -> Answer {
        let id = self.calls.fetch_add(1, Ordering::Relaxed);
        let (caller, answer) = oneshot::channel();
        if !self.is_open.load(Ordering::Relaxed) || self.sender.send(Message::Call(id, Box::new(call), caller)).is_err()
        {
            return Answer::Retry("no replica of Tutti is leading".into());
        }
        let mut guard = HangUpOnDrop(self, Some(id));
        let answer = answer.await.unwrap_or_else(|_| Answer::Retry("Tutti is stopping".into()));
        guard.1.take();
        answer
    }
}

/// The loop's end.
pub struct Calls {
    messages: mpsc::UnboundedReceiver<Message>,
    is_open: Arc<AtomicBool>,
    callers: HashMap<RequestId, oneshot::Sender<Answer>>,
}

impl Calls {
    pub fn open(&self) {
        self.is_open.store(true, Ordering::Relaxed);
    }

    /// It never completes if there is no extender.
    pub async fn next(&mut self) -> Input {
        match self.messages.recv().await {
            Some(message) => self.accept(message),
            None => std::future::pending().await,
        }
    }

    pub fn try_next(&mut self) -> Option<Input> {
        self.messages.try_recv().ok().map(|message| self.accept(message))
    }

    pub fn answer(&mut self, id: RequestId, answer: Answer) {
        if let Some(caller) = self.callers.remove(&id) {
            drop(caller.send(answer));
        }
    }

    fn accept(&mut self, message: Message) -> Input {
        match message {
            Message::Call(id, call, caller) => {
                self.callers.insert(id, caller);
                Input::Call(id, call)
            }
            Message::HungUp(id) => {
                self.callers.remove(&id);
                Input::HungUp(id)
            }
        }
    }
}
