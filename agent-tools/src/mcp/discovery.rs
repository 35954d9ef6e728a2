//! Makes a server that crashes on `server/discover` exit at once.
//!
//! Old Python SDKs, such as 1.9.3, crash on a method that they do not know, but cannot exit until their
//! blocking read of standard input returns. Without one more line of input, the handshake would wait ten seconds.

use std::io;

use futures_util::future::BoxFuture;
use rmcp::RoleClient;
use rmcp::model::{
    CancelledNotification, CancelledNotificationParam, ClientJsonRpcMessage, ClientNotification,
    ClientRequest, GetMeta, JsonRpcMessage, NotificationMetaObject, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::{TokioChildProcess, Transport};

/// A child process that is sent a harmless notification after each `server/discover`.
pub(super) struct NotifyAfterDiscovery(pub(super) TokioChildProcess);

impl Transport<RoleClient> for NotifyAfterDiscovery {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let notification = notification_after(&message);
        let mut sends: Vec<BoxFuture<'static, io::Result<()>>> = Vec::new();
        for message in [message].into_iter().chain(notification) {
            sends.push(Box::pin(self.0.send(message)));
        }
        async move {
            for send in sends {
                send.await?;
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.0.receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.0.close().await
    }
}

/// Cancels a request that was never made, which every version of the protocol tells a server to ignore.
fn notification_after(message: &ClientJsonRpcMessage) -> Option<ClientJsonRpcMessage> {
    let JsonRpcMessage::Request(sent) = message else { return None };
    let ClientRequest::DiscoverRequest(_) = sent.request else { return None };
    let mut params = CancelledNotificationParam::new(Some(RequestId::String("none".into())), None);
    // Without the request's protocol version, the TypeScript SDK 2 would switch to the old protocol.
    params.meta = Some(NotificationMetaObject(sent.request.get_meta().0.clone()));
    let cancelled = ClientNotification::CancelledNotification(CancelledNotification::new(params));
    Some(JsonRpcMessage::notification(cancelled))
}
