//! An assistant with a webhook, on a real model. Run it under `scripts/local-model/serve.sh`.
#![cfg(test)]

mod live_model {
    use agent_core::{Assistant, Caller, Run};
    use agent_models::{Api, ChatModel};
    use agent_tools::Webhook;
    use serde_json::json;
    use wiremock::matchers::{header, path};
    use wiremock::{Mock, MockServer, ResponseTemplate};

    #[tokio::test]
    #[ignore = "needs a real model"]
    async fn an_assistant_answers_from_a_webhook_through_chat() {
        answer_from_a_webhook(Api::Chat).await;
    }

    #[tokio::test]
    #[ignore = "needs a real model"]
    async fn an_assistant_answers_from_a_webhook_through_responses() {
        answer_from_a_webhook(Api::Responses).await;
    }

    async fn answer_from_a_webhook(api: Api) {
        let shop = MockServer::start().await;
        let order = json!({"status": "shipped", "delivery": {"carrier": "Pelican"}, "margin": 0.4});
        Mock::given(path("/berlin/orders/A17"))
            .and(header("authorization", "Bearer shop-token"))
            .respond_with(ResponseTemplate::new(200).set_body_json(order))
            .expect(1)
            .mount(&shop)
            .await;
        let order_status = Webhook::get("order_status", shop.uri() + "/#{shop}/orders/#{order_id}")
            .description("Get the status of an order")
            .header("Authorization", "Bearer #{token}")
            .parameter("order_id", json!({"type": "string"}))
            .jmespath_query("{state: status, carrier: delivery.carrier}")
            .build()
            .unwrap();

        let url = std::env::var("LOCAL_MODEL_URL").expect("run under scripts/local-model/serve.sh");
        let model = ChatModel::openai("smollm2").base_url(url).api(api).max_tokens(96);
        let support = Assistant::builder("support")
            .prompt("You help customers of our #{shop} shop.")
            .model(model.build().unwrap())
            .temperature(0.0)
            .tool(order_status)
            .build()
            .unwrap();

        let caller = Caller::local().variable("shop", "berlin").secret("token", "shop-token");
        let outcome = Run::new(support, caller, "What is the status of order A17?").await.unwrap();
        for message in outcome.history.iter() {
            println!("{}", message.to_openai());
        }
        assert!(outcome.text().contains("shipped"));
    }
}
