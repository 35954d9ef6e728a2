//! Stand-ins for the outside world: the shop's API, and a courier's agent that speaks A2A.

use agent_a2a::server::Server;
use agent_core::{BoxError, Profile, Reply, Subagent, Turn, async_trait};
use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub(crate) const SHOP_TOKEN: &str = "example-token";

/// Starts the shop's API, and gives its URL.
pub(crate) async fn start_shop() -> Result<String, BoxError> {
    let api = Router::new()
        .route("/orders/{id}", get(order))
        .route("/returns", post(start_return))
        .layer(middleware::map_request(check_token));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, api).into_future());
    Ok(url)
}

async fn check_token(request: Request) -> Result<Request, StatusCode> {
    match request.headers().get("authorization") {
        Some(header) if *header == format!("Bearer {SHOP_TOKEN}") => Ok(request),
        _ => Err(StatusCode::UNAUTHORIZED),
    }
}

async fn order(Path(id): Path<String>) -> Result<Json<Value>, StatusCode> {
    let (status, item) = match id.as_str() {
        "A-1042" => ("delivered", "hiking boots"),
        "A-1077" => ("shipped", "wool socks"),
        _ => return Err(StatusCode::NOT_FOUND),
    };
    let items = json!([{"name": item, "warehouse": "north", "margin": 0.4}]);
    Ok(Json(
        json!({"id": id, "status": status, "items": items, "delivery": {"carrier": "courier"}}),
    ))
}

async fn start_return(Json(request): Json<Value>) -> Result<Json<Value>, StatusCode> {
    let order = request["order_id"].as_str().ok_or(StatusCode::UNPROCESSABLE_ENTITY)?;
    Ok(Json(json!({"return_id": format!("R-{order}")})))
}

/// Starts the courier's agent, and gives its URL.
pub(crate) async fn start_courier() -> Result<String, BoxError> {
    let listening =
        Server::new(Courier(Profile::new("courier", "Tracks parcels."))).bind(0).await?;
    let url = listening.url();
    tokio::spawn(listening.serve_until(std::future::pending()));
    Ok(url)
}

struct Courier(Profile);

#[async_trait]
impl Subagent for Courier {
    fn profile(&self) -> &Profile {
        &self.0
    }

    async fn respond(&self, _turn: &mut Turn<'_>) -> Result<Reply, BoxError> {
        Ok("It is at the depot, and arrives tomorrow between 9 and 12.".into())
    }
}
