//! The providers that need no entry in the file.

use protocol::ProviderProtocol::{self, Chat, Gemini, Messages, Responses};
use upstream::Endpoint;

const OLLAMA_PORT: u16 = 11434;

#[derive(Debug)]
pub struct Builtin {
    /// Its id, then its other names.
    pub ids: &'static [&'static str],
    /// The usual one first. Empty where each account has its own address.
    pub endpoints: &'static [(ProviderProtocol, &'static str)],
    /// Where its key is looked for, in order.
    pub key_variables: &'static [&'static str],
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Needs a key.
    Hosted,
    /// Runs models on the user's own hardware: no key is needed, and tokens cost nothing.
    Runner,
    /// Listens on the user's machine, but passes requests on to models that may be billed.
    Proxy,
}

impl Builtin {
    pub fn find(id: &str) -> Option<&'static Builtin> {
        ALL.iter().find(|builtin| builtin.ids.iter().any(|known| known.eq_ignore_ascii_case(id)))
    }

    pub fn id(&self) -> &'static str {
        self.ids[0]
    }
}

/// Whether a self-hosted Ollama may serve `endpoint`. A hosted provider's name is often reused for a local server.
pub(crate) fn may_be_ollama(builtin: Option<&Builtin>, endpoint: &Endpoint) -> bool {
    let is_plausible = match builtin {
        Some(builtin) if builtin.id() == "ollama" => endpoint.origin.host() != Some("ollama.com"),
        Some(builtin) if builtin.kind != Kind::Hosted => false,
        _ => endpoint.is_local(),
    };
    endpoint.api != Gemini && (is_plausible || endpoint.origin.port_u16() == Some(OLLAMA_PORT))
}

type Names = &'static [&'static str];
type Endpoints = &'static [(ProviderProtocol, &'static str)];

const fn hosted(ids: Names, key_variables: Names, endpoints: Endpoints) -> Builtin {
    Builtin { ids, endpoints, key_variables, kind: Kind::Hosted }
}

const fn runner(ids: Names, key_variables: Names, endpoints: Endpoints) -> Builtin {
    Builtin { ids, endpoints, key_variables, kind: Kind::Runner }
}

#[rustfmt::skip]
pub const ALL: &[Builtin] = &[
    hosted(&["anthropic"], &["ANTHROPIC_API_KEY"], &[(Messages, "https://api.anthropic.com")]),
    hosted(&["openai"], &["OPENAI_API_KEY"],
        &[(Responses, "https://api.openai.com/v1"), (Chat, "https://api.openai.com/v1")]),
    hosted(&["google", "gemini"], &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        &[(Gemini, "https://generativelanguage.googleapis.com/v1beta"),
          (Chat, "https://generativelanguage.googleapis.com/v1beta/openai")]),
    hosted(&["xai", "x-ai"], &["XAI_API_KEY"], &[(Responses, "https://api.x.ai/v1"), (Chat, "https://api.x.ai/v1")]),
    hosted(&["deepseek"], &["DEEPSEEK_API_KEY"],
        &[(Chat, "https://api.deepseek.com"), (Messages, "https://api.deepseek.com/anthropic")]),
    hosted(&["minimax"], &["MINIMAX_API_KEY", "MINIMAX_CODE_PLAN_KEY", "MINIMAX_CODING_API_KEY"],
        &[(Messages, "https://api.minimax.io/anthropic"), (Chat, "https://api.minimax.io/v1")]),
    hosted(&["moonshot", "moonshotai", "moonshot-ai"], &["MOONSHOT_API_KEY", "KIMI_API_KEY"],
        &[(Chat, "https://api.moonshot.ai/v1")]),
    hosted(&["kimi", "kimi-coding"], &["KIMI_API_KEY", "KIMICODE_API_KEY"], &[(Messages, "https://api.kimi.com/coding")]),
    hosted(&["zai", "z-ai", "z.ai"], &["ZAI_API_KEY", "Z_AI_API_KEY", "ZHIPU_API_KEY"],
        &[(Chat, "https://api.z.ai/api/paas/v4")]),
    hosted(&["qwen", "qwencloud", "modelstudio", "dashscope"], &["DASHSCOPE_API_KEY", "QWEN_API_KEY", "MODELSTUDIO_API_KEY"],
        &[(Chat, "https://dashscope-intl.aliyuncs.com/compatible-mode/v1")]),
    hosted(&["mistral"], &["MISTRAL_API_KEY"], &[(Chat, "https://api.mistral.ai/v1")]),
    hosted(&["openrouter"], &["OPENROUTER_API_KEY"],
        &[(Chat, "https://openrouter.ai/api/v1"), (Responses, "https://openrouter.ai/api/v1")]),
    hosted(&["groq"], &["GROQ_API_KEY"], &[(Chat, "https://api.groq.com/openai/v1")]),
    hosted(&["cerebras"], &["CEREBRAS_API_KEY"], &[(Chat, "https://api.cerebras.ai/v1")]),
    hosted(&["together"], &["TOGETHER_API_KEY"], &[(Chat, "https://api.together.xyz/v1")]),
    hosted(&["fireworks", "fireworks-ai"], &["FIREWORKS_API_KEY"], &[(Chat, "https://api.fireworks.ai/inference/v1")]),
    hosted(&["deepinfra"], &["DEEPINFRA_API_KEY"], &[(Chat, "https://api.deepinfra.com/v1/openai")]),
    hosted(&["nvidia"], &["NVIDIA_API_KEY"], &[(Chat, "https://integrate.api.nvidia.com/v1")]),
    hosted(&["huggingface"], &["HF_TOKEN", "HUGGINGFACE_HUB_TOKEN"], &[(Chat, "https://router.huggingface.co/v1")]),
    hosted(&["modelscope"], &["MODELSCOPE_API_KEY"], &[(Chat, "https://api-inference.modelscope.cn/v1")]),
    hosted(&["siliconflow"], &["SILICONFLOW_API_KEY"], &[(Chat, "https://api.siliconflow.com/v1")]),
    hosted(&["ollama-cloud"], &["OLLAMA_API_KEY"], &[(Chat, "https://ollama.com/v1")]),
    hosted(&["opencode-go"], &["OPENCODE_API_KEY", "OPENCODE_ZEN_API_KEY"], &[(Chat, "https://opencode.ai/zen/go/v1")]),
    hosted(&["venice"], &["VENICE_API_KEY"], &[(Chat, "https://api.venice.ai/api/v1")]),
    hosted(&["xiaomi"], &["XIAOMI_API_KEY"], &[(Chat, "https://api.xiaomimimo.com/v1")]),
    hosted(&["synthetic"], &["SYNTHETIC_API_KEY"], &[(Messages, "https://api.synthetic.new/anthropic")]),
    hosted(&["vercel-ai-gateway"], &["AI_GATEWAY_API_KEY"], &[(Messages, "https://ai-gateway.vercel.sh")]),
    hosted(&["azure", "azure-openai"], &["AZURE_OPENAI_API_KEY"], &[]),
    hosted(&["amazon-bedrock", "bedrock"], &["AWS_BEARER_TOKEN_BEDROCK"], &[]),
    // OLLAMA_API_KEY is left out: it is the cloud's key, which a local server has no use for.
    runner(&["ollama"], &[], &[(Chat, "http://127.0.0.1:11434/v1")]),
    runner(&["lmstudio", "lm-studio"], &["LM_API_TOKEN"], &[(Chat, "http://127.0.0.1:1234/v1")]),
    runner(&["llamacpp", "llama.cpp", "llama-cpp"], &["LLAMA_API_KEY"], &[(Chat, "http://127.0.0.1:8080/v1")]),
    runner(&["vllm"], &["VLLM_API_KEY"], &[(Chat, "http://127.0.0.1:8000/v1")]),
    runner(&["sglang"], &["SGLANG_API_KEY"], &[(Chat, "http://127.0.0.1:30000/v1")]),
    runner(&["exo"], &[], &[(Chat, "http://127.0.0.1:52415/v1")]),
    Builtin { kind: Kind::Proxy, ..runner(&["litellm"], &["LITELLM_API_KEY"], &[(Chat, "http://127.0.0.1:4000")]) },
];
