use std::sync::Arc;
use std::time::SystemTime;

use protocol::{ClientProtocol, ClientResponse, ClientResponseOptions, Compat, ModelFacts, Plan, Request, Target};

#[tokio::test]
async fn a_canary_is_accepted_and_reports_usage() {
    let sim = sim::start().await.unwrap();
    let cases = [
        (ClientProtocol::Chat, "gpt-5"),
        (ClientProtocol::Chat, "mistral-large"),
        (ClientProtocol::Responses, "gpt-5.4"),
        (ClientProtocol::Messages, "claude-opus-4-7"),
        (ClientProtocol::Messages, "claude-sonnet-4-5"),
        (ClientProtocol::Gemini, "gemini-3-pro"),
    ];
    for (api, model) in cases {
        let base_url = sim.base_url(api);
        let target = Target::new(api, "acme", &base_url, model, ModelFacts::default(), &Compat::default());
        let canary = Arc::new(Request::new_canary(&target));
        let outbound = canary.prepare(&target, Plan::new(target.issuer())).unwrap();
        let (client, _) = crate::post(&sim, api, &serde_json::Value::Null, true).build_split();
        let request =
            client.post(base_url + &target.path(outbound.operation)).bearer_auth("key").headers(outbound.headers);
        let response = request.body(outbound.body.concat()).send().await.unwrap();
        assert_eq!(response.status(), 200, "{model}");

        let client_response = ClientResponse::new(&canary, ClientResponseOptions::default());
        let mut decoder =
            client_response.new_decoder(&canary, outbound.reply, response.headers(), false, SystemTime::now());
        decoder.feed(response.bytes().await.unwrap()).unwrap();
        decoder.finish().unwrap();
        let usage = decoder.usage();
        assert!(!usage.estimated && usage.input > 0 && usage.output > 0, "{model}: {usage:?}");
    }
}
