use super::*;

#[tokio::test]
async fn status_and_models_show_a_cooldown_until_its_own_target_is_reset() {
    let rig = started().await;
    rig.sim.script("a1", [Behaviour::says("fine"), LIMITED]);
    rig.ask().await;
    let reply = rig.ask().await;
    let status = rig.get("/api/status").await;
    assert_eq!((&status["agents"][0]["serving"], &status["agents"][0]["onFallback"]), (&json!("a/a2"), &json!(true)));
    let [cooldown] = items(&status["cooldowns"]) else { panic!("{status}") };
    let facts = ["target", "scope", "reason", "request"].map(|field| text(&cooldown[field]));
    assert_eq!(facts, ["a/a1", "key_on_model", "rate_limit", reply.header("x-request-id")]);
    let seconds = |time: &Value| text(time).parse::<jiff::Timestamp>().unwrap().as_second();
    assert!((180..=241).contains(&(seconds(&cooldown["cooldownUntil"]) - seconds(&status["now"]))));

    let model = &rig.get("/api/models").await["models"][0];
    assert_eq!(
        [&model["ref"], &model["state"], &model["lastError"]],
        [&json!("a/a1"), &json!("cooling"), &cooldown["lastError"]]
    );
    let sum = |of: fn(&Value) -> Option<f64>| items(&model["series"]).iter().filter_map(of).sum::<f64>();
    assert_eq!(sum(|point| point["attempts"].as_f64()), 2.0);
    assert_eq!(sum(|point| Some(point["attempts"].as_f64()? * point["successRate"].as_f64()?)), 1.0);

    assert_eq!(rig.post("/api/cooldowns/reset", json!({"targets": ["b", "a/a2"]})).await["cleared"], json!([]));
    assert_eq!(rig.post("/api/cooldowns/reset", json!({"targets": ["a"]})).await["cleared"][0]["target"], "a/a1");
    assert_eq!(rig.ask().await.text(), "from a1");
}

#[tokio::test]
async fn requests_are_told_in_plain_words_searched_and_kept_across_a_restart() {
    let mut rig = Rig::with(|config| config["agents"]["defaults"]["model"]["retryDelaysSeconds"] = json!([0.1])).await;
    let plain = rig.ask().await;
    rig.sim.set("a1", Behaviour::Overloaded);
    let troubled = rig.ask().await;
    rig.terminate();
    rig.exit_status().await;
    rig.launch().await;

    let [plain, troubled] = [&plain, &troubled].map(|reply| reply.header("x-request-id"));
    let request = rig.get(&format!("/api/requests/{troubled}")).await;
    assert!(text(&request["summary"]).starts_with("Answered by the fallback a/a2 in "), "{request}");
    let steps: Vec<_> = items(&request["timeline"]).iter().map(|step| text(&step["text"])).collect();
    assert!(steps[0].starts_with("a/a1 is overloaded (HTTP 503, after "), "{steps:?}");
    assert!(steps[1].starts_with("Waited ") && steps[1].ends_with("before asking a/a1 again"), "{steps:?}");

    let found = async |query: &str| {
        let page = rig.get(&format!("/api/requests?{query}")).await;
        items(&page["requests"]).iter().map(|request| text(&request["id"]).to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(found("").await, [troubled, plain]);
    assert_eq!(found("q=Overloaded+503+fallback").await, [troubled]);
    assert_eq!(found(&format!("q={plain}")).await, [plain]);
    assert!(found("outcome=failed").await.is_empty());
    assert_eq!(found(&format!("before={}", text(&rig.get("/api/requests?limit=1").await["next"]))).await, [plain]);
}

#[tokio::test]
async fn the_description_is_whole_and_names_only_calls_that_exist_and_are_documented() {
    let rig = started().await;
    let description = rig.get("/api/openapi.json").await;
    for reference in description.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(description.pointer(pointer).is_some(), "{pointer} is missing");
    }
    let manual = include_str!("../../../../../docs/http-api.md");
    for (path, item) in description["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let path = path.replace("{id}", "ID");
            assert!(manual.contains(&format!("`{method} {path}`")), "{method} {path} is not in the manual");
            let response = rig.request(method.parse().unwrap(), &path).send().await.unwrap();
            if !response.status().is_success() {
                assert!(!Reply::rest_of(response).await.body.contains("lists the calls"), "{method} {path}");
            }
        }
    }
}
