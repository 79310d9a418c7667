use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::{HeaderMap, Method, Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use protocol::ClientProtocol;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::asked::string;
use crate::handle::State;
use crate::play::{self, Ending, Reply};
use crate::{Call, Handle, dialect};

const LARGEST_BODY: usize = 128 << 20;

/// Starts a simulator on the current runtime, on any free loopback port.
pub async fn start() -> io::Result<Handle> {
    let (handle, server) = bind()?;
    tokio::spawn(server);
    Ok(handle)
}

/// Starts a simulator on a thread of its own.
pub fn spawn() -> io::Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (handle, server) = {
        let _entered = runtime.enter();
        bind()?
    };
    std::thread::Builder::new().name("sim".to_owned()).spawn(move || runtime.block_on(server))?;
    Ok(handle)
}

fn bind() -> io::Result<(Handle, impl Future<Output = ()>)> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(1024)?;
    let state = Arc::<State>::default();
    let (running, stopped) = oneshot::channel();
    let handle = Handle::new(listener.local_addr()?, Arc::clone(&state), running);
    Ok((handle, accept(listener, state, stopped)))
}

async fn accept(listener: TcpListener, state: Arc<State>, mut stopped: oneshot::Receiver<()>) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            _ = &mut stopped => return,
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let Ok((socket, _)) = accepted.and_then(|(socket, peer)| socket.set_nodelay(true).map(|()| (socket, peer)))
        else {
            // Most likely out of descriptors, which spinning would not cure.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        let state = Arc::clone(&state);
        let service = service_fn(move |request| serve(Arc::clone(&state), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn serve(state: Arc<State>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(Body::new(body), LARGEST_BODY).await.unwrap_or_default();
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(route) = Route::of(head.uri.path(), &json).filter(|_| head.method == Method::POST) else {
        if state.has_silent_model() {
            // A server that has hung answers no path, so a request for its model list hangs too.
            std::future::pending::<()>().await;
        }
        let message = format!("The simulator does not serve {} {}.", head.method, head.uri.path());
        return Ok(send(Reply::json(404, &json!({"error": {"message": message}})), Watch(None)).await);
    };
    let mut call = Call {
        serial: 0,
        api: route.api,
        model: route.model.to_owned(),
        key: key_in(&head.headers),
        path: head.uri.to_string(),
        headers: head.headers,
        body,
        streamed: route.streamed,
        refused: None,
        hung_up: false,
    };
    let count = route.count_field.map(|field| json!({field: call.input_tokens()}));
    let asked = dialect::of(call.api).read(&call, json.get("generateContentRequest").unwrap_or(&json));
    call.refused = asked.as_ref().err().map(dialect::Fault::message);
    let behaviour = state.take_behaviour(&call.model);
    call.serial = state.record(call.clone());
    let reply = play::reply(&call, asked, behaviour, count);
    Ok(send(reply, Watch(Some((state, call.serial)))).await)
}

struct Route<'a> {
    api: ClientProtocol,
    model: &'a str,
    streamed: bool,
    /// Where the count goes, in a request to count tokens.
    count_field: Option<&'static str>,
}

impl<'a> Route<'a> {
    fn of(path: &'a str, body: &'a Value) -> Option<Self> {
        let (api, count_field) = match path {
            "/v1/chat/completions" => (ClientProtocol::Chat, None),
            "/v1/responses" => (ClientProtocol::Responses, None),
            "/v1/messages" => (ClientProtocol::Messages, None),
            "/v1/messages/count_tokens" => (ClientProtocol::Messages, Some("input_tokens")),
            _ => return Self::of_gemini(path),
        };
        Some(Self { api, model: string(&body["model"]), streamed: body["stream"] == true, count_field })
    }

    fn of_gemini(path: &'a str) -> Option<Self> {
        let (model, method) = path.strip_prefix("/v1beta/models/")?.rsplit_once(':')?;
        let (streamed, count_field) = match method {
            "generateContent" => (false, None),
            "streamGenerateContent" => (true, None),
            "countTokens" => (false, Some("totalTokens")),
            _ => return None,
        };
        Some(Self { api: ClientProtocol::Gemini, model, streamed, count_field })
    }
}

fn key_in(headers: &HeaderMap) -> Option<String> {
    let names = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
    let value = names.into_iter().find_map(|name| headers.get(name)?.to_str().ok())?;
    Some(value.strip_prefix("Bearer ").unwrap_or(value).to_owned())
}

/// Notes a hang-up if it is dropped before the reply has ended.
struct Watch(Option<(Arc<State>, u64)>);

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some((state, serial)) = self.0.take() {
            state.note_hang_up(serial);
        }
    }
}

async fn send(reply: Reply, watch: Watch) -> Response<Body> {
    pause(reply.delay).await;
    let mut response = Response::builder().status(reply.status);
    for (name, value) in &reply.headers {
        response = response.header(name, value);
    }
    if let (1, Some((_, only)), Ending::Clean) = (reply.pieces.len(), reply.pieces.front(), reply.ending) {
        response = response.header("content-length", only.len());
    }
    let body = futures_util::stream::unfold((reply, watch), |(mut reply, mut watch)| async {
        if let (1, Ending::Cued, Some((state, serial))) = (reply.pieces.len(), reply.ending, &watch.0) {
            state.wait_for_cue(*serial).await;
        }
        let piece = next_piece(&mut reply).await;
        if reply.pieces.is_empty() && matches!(reply.ending, Ending::Clean | Ending::Cued | Ending::Dropped) {
            watch.0 = None;
        }
        Some((piece?, (reply, watch)))
    });
    response.body(Body::from_stream(body)).unwrap_or_else(|error| {
        let mut response = Response::new(Body::from(format!("The simulator cannot send this raw reply: {error}")));
        *response.status_mut() = http::StatusCode::INTERNAL_SERVER_ERROR;
        response
    })
}

async fn next_piece(reply: &mut Reply) -> Option<io::Result<String>> {
    let (wait, piece) = match (reply.pieces.pop_front(), reply.ending) {
        (Some(piece), _) => piece,
        (None, Ending::Repeating(every, piece)) => (every.max(Duration::from_millis(1)), piece.to_owned()),
        (None, Ending::Clean | Ending::Cued) => return None,
        (None, Ending::Never) => pending().await,
        (None, Ending::Dropped) => {
            // hyper flushes only when the body is pending, and an error would discard what it still holds.
            pause(Duration::from_millis(1)).await;
            return Some(Err(io::ErrorKind::ConnectionAborted.into()));
        }
    };
    pause(wait).await;
    Some(Ok(piece))
}

async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
