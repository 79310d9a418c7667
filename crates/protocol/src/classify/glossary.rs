//! Words that stand in for each other, which a phrase names in capitals.

pub const GLOSSARY: &[(&str, &str)] = &[
    ("ABOVE", "exceed*|over_the|above_the|longer_than|greater_than|larger_than|more_than"),
    ("ACCOUNT", "account|organization|org|workspace|team|consumer|key|user"),
    ("CAP", "limit|limits|allowance|allocation|cap"),
    ("FAILED", "failed_to|unable_to|can_not|could_not|error|error_while"),
    ("FIELD", "messages|message|content|role|tool|tools|tool_choice|schema|temperature|top_p|max_tokens|stream|stop"),
    ("GRANT", "plan|plans|subscription|tier|account|membership"),
    ("INPUT", "prompt|input|inputs|conversation|history|messages|message|query|text|request"),
    ("KEY", "api_key|apikey|access_token|auth_token|security_token|oauth_token|bearer_token|credentials"),
    ("KEY_KIND", "x_api|api|access|auth|bearer|authentication|authorization|subscription"),
    ("LACKING", "insufficient|not_enough|not_have_enough|no_enough|out_of|negative|zero|no_remaining|no_more"),
    ("MEDIA", "image|images|video|audio|media|pdf|multimodal"),
    ("MONEY", "balance|credit|credits|funds|wallet"),
    ("PLACE", "country|region|location|territory"),
    (
        "RETIRED",
        "decommissioned|retired|discontinued|no_longer_available|no_longer_supported|end_of_life|end_of_its_life",
    ),
    ("SERVER", "slot|slots|worker|workers|deployments|instances|replicas|backends"),
    ("SHUT", "deactivated|disabled|suspended|banned|terminated|locked|inactive|frozen"),
    (
        "SPENT",
        "insufficient|too_low|depleted|exhausted|not_enough|not_sufficient|used_up|run_out|negative|expired|consumed",
    ),
    ("STORED", "file|container|vector_store|cached_content|conversation|response|item"),
    (
        "UNSUPPORTED",
        "unsupported|not_supported|not_support|not_permitted|not_allowed|not_recognized|not_accepted|not_available|\
         unknown|unrecognized|unexpected|extra_input*|extra_field*|extra_forbidden|additional_properties|deprecated|\
         no_longer_supported|can_not_find_field",
    ),
    ("VOID", "invalid|not_valid|incorrect|wrong|missing|expired|malformed|revoked|leaked"),
];
