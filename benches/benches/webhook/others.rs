//! A WhatsApp send beside reqwest, and an MCP call beside rmcp.

use agent_core::{BoxError, Caller, Context, Tool, Variables};
use agent_tools::{McpServer, WhatsAppTemplate};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::server::Server;
use crate::{TOKEN, compare};

const CALLS: u32 = 100;
const ORDER: &str = "Order A-1042 left the warehouse on Monday, and should arrive by Thursday.";

fn bare_client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build()
}

pub(crate) fn whatsapp(rounds: u32, runtime: &Runtime) -> Result<Vec<String>, BoxError> {
    let server = Server::start(json!({ "messages": [{ "id": "wamid.1" }] }).to_string())?;
    let template = WhatsAppTemplate::builder("order-confirmation", "en_US")
        .base_url(&server.url)
        .parameter("order_id", json!({ "type": "string" }))
        .body(["#{name}", "#{order_id}"])
        .build()?;
    let caller =
        Caller::local().secret("whatsapp_token", TOKEN).variable("whatsapp_phone_number_id", 1055);
    let context =
        Context::new(caller.variable("whatsapp_to", "+15555550100").variable("name", "Ana"));
    let ours = async || template.call(json!({ "order_id": "A-1042" }), &context).await;

    let client = bare_client()?;
    let peer = async || {
        let values = ["Ana", "A-1042"].map(|text| json!({ "type": "text", "text": text }));
        let message = json!({
            "messaging_product": "whatsapp",
            "recipient_type": "individual",
            "to": "+15555550100",
            "type": "template",
            "template": {
                "name": "order_confirmation",
                "language": { "code": "en_US", "policy": "deterministic" },
                "components": [{ "type": "body", "parameters": values }],
            },
        });
        let request = client.post(format!("{}/v25.0/1055/messages", server.url));
        Ok(request.bearer_auth(TOKEN).json(&message).send().await?.json::<Value>().await?)
    };
    compare("WhatsApp, beside reqwest", runtime, [rounds, CALLS], ours, peer)
}

pub(crate) fn mcp(rounds: u32, runtime: &Runtime) -> Result<Vec<String>, BoxError> {
    let server = Server::serve(Router::new().route("/", routing::post(answer)))?;
    let mut variables = Variables::default();
    variables.set_secret("token", TOKEN);
    let declared = McpServer::http("shop", &server.url).header("Authorization", "Bearer #{token}");
    let tool = runtime.block_on(declared.build()?.connect(&variables))?.pop().ok_or("no tool")?;
    let context = Context::new(Caller::local());
    let ours = async || tool.call(json!({ "order_id": "A-1042" }), &context).await;

    let config = StreamableHttpClientTransportConfig::with_uri(&*server.url).auth_header(TOKEN);
    let client = bare_client()?;
    let client = runtime.block_on(async {
        ().serve(StreamableHttpClientTransport::with_client(client, config)).await
    })?;
    let peer = async || {
        let mut request = CallToolRequestParams::new("order-status");
        request.arguments = serde_json::from_value(json!({ "order_id": "A-1042" }))?;
        Ok(client.call_tool(request).await?)
    };
    if runtime.block_on(ours())?.text() != ORDER {
        return Err("the MCP tool gives another result than its server".into());
    }
    compare("MCP over HTTP, beside rmcp", runtime, [rounds, CALLS], ours, peer)
}

async fn answer(Json(message): Json<Value>) -> Response {
    let result = match message["method"].as_str() {
        Some("initialize") => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "shop", "version": "1" },
        }),
        Some("tools/list") => {
            json!({ "tools": [{ "name": "order-status", "inputSchema": { "type": "object" } }] })
        }
        Some("tools/call") => json!({ "content": [{ "type": "text", "text": ORDER }] }),
        Some("notifications/initialized") => return StatusCode::ACCEPTED.into_response(),
        _ => return StatusCode::BAD_REQUEST.into_response(),
    };
    Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result })).into_response()
}
