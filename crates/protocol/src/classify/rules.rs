//! Which words mean which failure. The first rule that matches wins, and the status decides if none does.
//!
//! Rules go from the specific to the vague. They name states ("balance is too low"), not remedies ("add credit"),
//! because ordinary rate limits advertise paid plans too. `phrase` explains the notation; `x` is a name that
//! `prose` set aside.

use super::rule::{Note, Rule, Statuses, rule};
use crate::Reason::*;

/// The request alone is above a limit on tokens per minute or day.
pub const NEVER_FITS: Rule = rule(ContextOverflow, "");

/// A rejection of signed or encrypted reasoning in the history.
pub const SIGNED_REASONING: &str =
    "thought signature*, signature .. thinking|reasoning, thinking|reasoning .. signature*,
    encrypted content|reasoning, invalid .. redacted thinking, thinking .. can not be modified,
    decrypt* .. content|reasoning, reasoning .. without its required following item,
    without its required reasoning item, bound to a? different|another conversation";

const NOT_ABOUT_THE_KEY: Statuses = Statuses::AnyBut(&[401, 402, 403, 429]);
const NOT_ABOUT_THE_REQUEST: Statuses = Statuses::AnyBut(&[400, 422]);
/// Local servers and proxies turn any exception into a 500.
const OFTEN_THE_REQUEST: Statuses = Statuses::Only(&[200, 400, 422, 500]);
const A_LIMIT: &str = "rate limit*, ratelimit*, quota*, throttl*, too many requests|tokens, resource exhausted,
    CAP .. exceeded|reached|exhausted|hit, limited to #, exceed*|reached|hit|exhausted|used_up .. CAP,
    上限|限额|限制|额度|配额|次数";
const OVERLOAD: &str = "overload*, over|at|no|insufficient|out_of|maximum|full capacity,
    capacity .. exceeded|exhausted|constraint*|unavailable|reached|limit*|problem*,
    high|heavy|peak|unprecedented demand|load|traffic,
    server|servers|service|system|model|engine|slots|workers .. busy, saturated, queue .. full|exceeded,
    too many pending|queued, no SERVER available, insufficient system resource*,
    model x? is|are? currently|still? loading|warming_up|not_ready|starting, scal* up from zero,
    繁忙|过载|负载|拥挤|饱和|访问量过大|算力不足";
const RATE: &str = "rate limit*, ratelimit*, throttl*, too many .. requests|tokens|connections, resource exhausted,
    resource has been exhausted, rpm|tpm|qps|qpm|rps, concurrency, concurrent .. limit|requests,
    request|requests limit reached, per min|minute|second .. exceeded|limit, request|burst rate, slow down,
    too frequent*|quickly|fast, service quota exceeded, 限流|频率|频繁|并发|速率|请求过多";

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    // What the model wrote was unusable. Its output is often quoted, so this comes before all else.
    rule(BadResponse, "tool use failed, json validate failed, output parse failed, failed to call a function,
        tool call validation failed, error parsing tool call, failed to generate|validate json, malformed function call,
        model produced invalid content|sequence, failed to parse input at pos, invalid model output,
        failed to parse tool call, model produced output"),

    rule(Unsupported, SIGNED_REASONING).on(NOT_ABOUT_THE_KEY),
    rule(Unsupported, "signature field required, invalid signature, item .. not found")
        .with("thinking, id rs")
        .on(NOT_ABOUT_THE_KEY),

    rule(ContextOverflow, "string too long").with("# content|output string, # text string").on(Statuses::CallerSide),

    // A complaint about one field, whose name or value is the caller's and may look like anything.
    rule(InvalidRequest, "invalid schema|json_payload|function_name|tool_name, invalid type|value for|at|x,
        unknown|unrecognized|unexpected parameter|field|name|request_argument|keyword, extra inputs,
        failed to deserialize, tool|function names must, thinking|reasoning budget,
        invalid|unknown|unsupported model parameter*|type|input|output|response|turn,
        error|timeout while downloading, FAILED download|fetch|access|retrieve .. file|url")
        .unless("model not found, context length|limit|window")
        .on(Statuses::CallerSide),

    // Size. A cap on output that is too high for the model is not an overflow: compacting would not cure it.
    rule(Unsupported, "max|maximum new|completion|output? tokens .. must|should be .. less|at_most|between|range,
        range of|for max tokens, invalid max tokens, maximum allowed number of output tokens,
        max completion|output? tokens #? can not be greater,
        supports at most # completion|output tokens, maximum tokens you requested exceed*,
        exceed* .. max|maximum output|completion tokens, max output tokens value of,
        image|images|pdf|file|audio|video size|dimensions|base|x? exceed*|too_large|is_too_large,
        too many images|tools, maximum of # pdf|images|blocks")
        .unless("maximum context length, input|inputs|prompt tokens")
        .on(NOT_ABOUT_THE_KEY),
    rule(Unsupported, "max new|completion|output? tokens .. ABOVE|too_large|too_high|out_of_range|超过|超出,
        output tokens? CAP exceeded")
        .unless("context, input|inputs|prompt|messages|total|上下文, seq|sequence|model len|length")
        .on(Statuses::CallerSide),
    rule(ContextOverflow, "context length|window|size|limit .. exceed*|overflow*|too_small|full, context overflow*,
        ABOVE|beyond|over|overflows|fit|fits .. context length|window|size|limit, exceed* .. context,
        max|maximum context|prompt|input|sequence|model|seq length|len|size|tokens|window is|of,
        supports|accepts|allows only|up_to|at_most x|# tokens? of? context,
        context length is|of only, reduce the length of the|your? messages|prompt|input, request too large for,
        INPUT|context #? tokens|length|content? is|are|was? too long|large|big, 上下文 .. 超|过长,
        超|超过|超出 .. 上下文|最大长度|长度限制,
        输入|提示词|prompt|文本|内容 .. 过长|超长|太长")
        .unless("per|a min|minute, tpm, rate limit*")
        .on(Statuses::AnyBut(&[402])),
    rule(ContextOverflow, "INPUT|total .. token|tokens|length .. ABOVE|too_long,
        prompt|input|request .. ABOVE .. max|maximum|model .. length|len|tokens|size,
        token|tokens limit|limits exceeded|reached, exceed* .. model|max|maximum .. token|tokens limit,
        exceed* .. max|maximum .. tokens|seq_len|model_len|sequence_length,
        too many input|total|prompt? tokens|text_bytes, too large for model, range of input length,
        inputs tokens max new tokens must be, inputs must have less than # tokens, max tokens must be at least # got,
        payload|entity|body|request too large, model max prompt tokens, input token count is # but,
        prompt|input tokens|length #? must be less, message|payload|request|body size .. exceed*,
        body|payload ABOVE .. # bytes|kb|mb,
        input length # .. exceed*|maximum, current length is # while limit,
        prompt|request .. more than #|max|maximum tokens, only handle|accepts|supports # tokens, max bytes to request,
        total tokens .. must be less, 长度|token|tokens .. 超过|超出|超限|大于")
        .unless("per|a min|minute|sec|second|hour|day|month, tpm|tpd|daily|monthly|quota, rate limit*, throttl*")
        .on(NOT_ABOUT_THE_KEY),

    // The server broke. The cause that it gives may read like any other failure.
    rule(ServerError, "model|engine|runner|worker .. crashed|terminated|died|unloaded, out of memory,
        cuda|metal|rocm|vulkan error, fatal exception|error, error loading model, failed|unable to load the? model,
        model failed to load, model loading was stopped, requires more system memory, function .. degraded,
        degraded function")
        .unless("model not found")
        .on(Statuses::AnyBut(&[401, 402, 403, 404, 429, 503])),
    rule(ServerError, "unsupported operand, object has_no|does_not_support|is_not, null|nil pointer, database error,
        can not read properties, open|read|write|mkdir x permission denied")
        .unless("template, jinja")
        .on(Statuses::ServerSide),

    // What the request points at is missing, locked or unreadable. The words are those of a bad key or model, but
    // the next request is not concerned.
    rule(InvalidRequest, "STORED with_id|id? x is|was|does? not found|exist, STORED not found x, no such file object,
        cached_content|container is|has|was? expired|not_found, access the? STORED x, mcp server,
        FAILED download*|fetch*|load*|decod*|identify|process*|read* .. MEDIA, download* .. MEDIA .. failed|timed_out")
        .unless("model file, model not found")
        .on(Statuses::AnyBut(&[401, 402, 429, 502, 503, 504])),

    // The account.
    rule(RateLimit, "in flight budget|requests"),
    rule(RateLimit, "insufficient quota, allocated quota exceeded")
        .with("error code token limit, increase your quota limit"),
    rule(QuotaExhausted, "free .. tier|quota|allocation|trial|usage .. exhausted|exceeded|used_up,
        free allocated quota, free tier only, 免费 .. 用完|用尽|耗尽")
        .unless("quotaid, resource exhausted")
        .note(Note::RateIfSoon),
    rule(Billing, "LACKING .. MONEY, MONEY .. SPENT, insufficient user|account? quota, no credit|credits,
        user|token quota is? not_enough|failed,
        not have any credits, more credits or, used all .. credits, exceeded .. credits,
        credit|spending|spend|billing|budget|key hard|soft? limit|cap .. exceeded|reached|breached|hit,
        blocked spending limit, MONEY is below|less_than|0_00, cost .. exceeds .. MONEY|quota,
        exceed*|reached|hit .. credit|spending|spend|billing|budget limit|cap, budget .. exceeded, exceeded .. budget,
        payment required|overdue|failed|past_due, arrearage, arrears, overdue, unpaid, past due, good standing,
        billing error|disabled|not_active|issue, billing .. is not active|enabled, requires billing,
        billing account .. disabled|closed|delinquent, requires|need|needs a? valid? payment|credit_card,
        no payment method, positive balance, dunning, not purchased, out of extra usage, invalid payment instrument,
        subscription|plan|package|trial has|is? expired|ended|inactive, exceeded current quota error, failure to pay,
        余额 .. 不足|用完|耗尽, 欠费, 用户|账户|令牌|账号 .. 额度 .. 不足|用尽,
        套餐 .. 到期|过期, not have an? active .. subscription")
        .unless("rate limit exceeded|reached, no credits were, limited to # request*, concurrent requests"),
    rule(Billing, "check your plan and billing").unless("resource exhausted, google*, gemini"),
    rule(Auth, "VOID|bad|no|unknown x? KEY_KIND key|token|credentials|header,
        VOID|bad apikey|credential|credentials|authentication|jwt, invalid|expired token provided,
        KEY .. VOID|not_found|disabled|deleted|not_exist, token is|has? expired,
        auth*|api token|key|header is? missing|required, authentication|authorization failed|fails|failure|required,
        unable|failed to authenticate,
        login fail*, unauthenticated, unregistered callers, not provide an api key, unrecognized client,
        invalid signature exception, signature we calculated, expired token exception,
        ACCOUNT x? x? has|is|was? been|currently|temporarily? SHUT, access was terminated,
        令牌|密钥|key|token .. 无效|过期|不正确|错误, 无效的|未提供 令牌|密钥|api|access,
        用户|账号|账户 .. 封禁|禁用,
        鉴权|认证|身份验证 失败")
        .unless("oauth .. not supported, model access denied"),

    // It is the account that is shut, whatever content led to that.
    rule(Permission, "SHUT|blocked in|for|on this|your ACCOUNT|project, SHUT .. violat*,
        ACCOUNT|resource|project|service has|is been? temporarily? blocked|flagged|disabled|restricted|denied"),
    rule(ContentFilter, "content filter*|policy|moderation|management_policy|exists_risk|safety|blocked|violation|security,
        responsible ai, data inspection failed,
        inappropriate|prohibited|sensitive|unsafe|harmful|illegal|risky content|information|words|input|output,
        input|output|prompt|content|text|request|response|message .. flagged, moderation blocked|failed,
        requires moderation, violat* .. policy|policies|guidelines|terms, policy violation,
        safety system|filter*|reasons|check|policy|violation*,
        blocked|rejected|refused .. safety|guardrail*|moderation|filter|filters|usage_policy, blocked .. policy,
        input|output|prompt|outputted data? is|was|has_been? blocked, i can not help|assist, nsfw,
        guardrail intervened, considered high risk, censorship, for safety, new sensitive, bio|cyber policy,
        recitation, 敏感|违规|不安全|不合规|内容审核|安全审核|内容安全|风控")
        .unless("safety settings #, invalid .. safety setting*, for safety setting*, safety identifier,
            fair use|usage, cloudflare, ip filter*,
            organization|organisation|data|network|security|iam|control policy,
            filter*|moderation|safety service|system? is? unavailable|timed_out|down")
        .on(Statuses::AnyBut(&[401, 402, 429])),

    // Limits, longest window first.
    rule(QuotaExhausted, A_LIMIT)
        .with("quotaid .. per day, metric .. per day, x limit 0, tier requests|input_token_count limit 0")
        .note(Note::DistrustSoon),
    rule(QuotaExhausted, A_LIMIT)
        .with("per|a|each|this|by|the|calls|requests|tokens day|week|month,
            daily|weekly|monthly|today|tomorrow|tpd|rpd, # hour|hours|h|day usage|limit|window|quota|rolling,
            for # hour|hours, hour|day|week|month allocated quota, limit 0 used|requested,
            每日|每天|今日|当日|单日|每周|每月|本月|小时")
        .unless("per min|minute|second limit|quota|exceeded, on tokens|requests per min|minute, models per min,
            higher daily|weekly|monthly,
            limit|exceeded|reached of? # input|output? requests|tokens per? min|minute|second"),
    rule(QuotaExhausted, "usage|plan|session|subscription|premium limit|limits|quota|cap|allowance,
        used|out_of all? your|the? free requests|messages|tokens,
        request limit exceeded, hit your limit, set limit exceeded,
        quota .. exceeded|exhausted|used_up|reached|depleted|reset|refreshed,
        exceeded|exhausted|out_of|no|used_up .. quota|allowance, exhausted your capacity,
        额度|配额 .. 不足|用完|用尽|耗尽|超, 使用|用量 上限")
        .unless("per|a|each|every|by min|minute|sec|second, rpm|tpm|qps, concurren*, throttl*, check quota,
            your current quota, per base model, service|disk quota exceeded, not your usage|quota")
        .note(Note::RateIfSoon),
    rule(Overloaded, "worker|workers|slots .. CAP reached|exceeded").on(Statuses::ServerSide),
    rule(Overloaded, OVERLOAD).unless("limited to # requests, rate limit exceeded").on(NOT_ABOUT_THE_REQUEST),
    rule(Overloaded, "resource exhausted|unavailable").with("error code 429, processing too many"),
    rule(Permission, "plan|subscription|tier .. not yet? support*|include*, usage not included,
        extra usage is required, requires a? paid|pro|higher? subscription|plan|tier")
        .unless("limit exceeded|reached"),
    // With a 402, too many tokens are more than the key can pay for.
    rule(Billing, "too many tokens").unless("rate limit*").on(Statuses::Only(&[402])),
    rule(RateLimit, RATE).on(NOT_ABOUT_THE_REQUEST),

    // The model. One that lacks a feature is there, and open to this key.
    rule(Unsupported, "model x? does not support, no allowed providers")
        .unless("GRANT|PLACE, model not found")
        .on(Statuses::CallerSide),
    rule(ModelNotFound, "model|deployment|engine|endpoint id|name|code? x? x? does|is|was? not exist*|found|recognized|registered|deployed|loaded,
        model .. does not exist, no such model, unknown|invalid|unsupported|unrecognized|nonexistent|unavailable model,
        has no provider, model x? is? not in model_list|the_list, no healthy deployments for,
        supported api? model names, not a valid model, model identifier|name|id is? invalid|incorrect,
        model|deployment .. RETIRED|sunset|taken_offline, model|deployment|endpoint .. not running|servable,
        model x? has|is|was been? deprecated|removed|disabled,
        model x? is? not supported, model x? is not available, model x is unavailable,
        not found for api version, no endpoints found for,
        non serverless, no models loaded, not find .. model, no available channel*,
        on demand throughput is not supported, not supported by any provider, FAILED find|resolve .. model,
        模型 .. 不存在|下线|未找到, 无可用渠道")
        .unless("not have access to model, not available in|from|for|on your|this country|region|plan|tier,
            deprecated|not_supported|no_longer_supported with|for|on|by this model,
            parameter|effort|temperature is no longer,
            not supported in|for the|this? # chat|responses|endpoint")
        .on(Statuses::AnyBut(&[429])),
    rule(Permission, "not have .. access|permission*, no access|permission*,
        not allowed|authorized|permitted|entitled|eligible to|for access|perform|invoke|this_model, not authorized to,
        not allowed|permitted to use|call .. model|api|service, access denied, permission denied|error,
        insufficient permission*|scope*, missing scope*, must be verified, verify organization,
        PLACE .. not supported|available|allowed,
        not yet? available|supported|allowed|included|enabled in|from|for|on your|this|the current|free? PLACE|GRANT,
        operation|request not allowed, organization|organisation policy,
        unsupported country|region|location, from unsupported countries, data policy|retention,
        model|product|service .. not activated|enabled_for_your|open, not activated the model, use case details,
        only available to|for|on .. plan|plans|tier|subscribers|coding_agents, terms acceptance|required,
        need|must|have to? accept .. terms|them|agreement,
        only authorized for use, gated, ip .. not allowed|authorized,
        无权|没有权限|权限不足|未开通|实名"),
    rule(Permission, "not supported").with("chatgpt account, oauth authentication"),

    // The request. Local servers send these as 500s.
    rule(Unsupported, "not support*, unsupported, no endpoints found that, only support*|allowed, not implemented,
        requires .. flag, requires enable, not a multimodal|chat|vision|vlm, not enabled|available for,
        must be passed back, incompatible with, not compatible, missing .. for image input, 不支持")
        .on(Statuses::AnyBut(&[401])),
    // Any other complaint that speaks of the window, or sets a size against a limit, is about not fitting.
    rule(ContextOverflow, "context length|window|size, n ctx, max model|seq len, 上下文,
        INPUT|sequence|content length .. ABOVE|too_long")
        .unless("rate limit*, quota")
        .on(Statuses::CallerSide),
    rule(ContextOverflow, "INPUT .. # tokens|characters|chars, INPUT tokens|characters|chars|length|size is|of? #,
        input|prompt # .. ABOVE, at most|up_to # input? tokens|characters")
        .with("ABOVE, limit|max|maximum|at_most|up_to|allowed|window|too_long")
        .unless("rate limit*, quota, per|a min|minute|hour|day, minimum|at_least|too_small,
            name|description|stop|output|completion|budget|cache*|image|call_id")
        .on(OFTEN_THE_REQUEST),
    rule(ContextOverflow, "shorten|compact|truncate the|your? INPUT|context,
        reduce the|your? size_of|length_of|number_of? the|your? INPUT|context|tokens")
        .unless("rate limit*, quota, timeout|timed_out, request rate|frequency")
        .on(OFTEN_THE_REQUEST),
    rule(InvalidRequest, "roles must alternate, no|without .. tool call|calls .. tool output|result|response,
        no tool output|result,
        assistant|system|tool message|messages .. must|at_the_end,
        jinja exception, template error, prompt|chat|jinja template, error rendering prompt,
        item|response|file|conversation with id .. not found, previous response not found,
        improperly_formed|malformed request, failed to parse messages|tools|grammar,
        invalid image|message_content|tool_call_arguments, schema conversion failed, grammar error"),
    rule(InvalidRequest, "FIELD .. must|should be|have|not|contain, FIELD is|are required, expected FIELD|x to be,
        missing FIELD|x in message*, can not use FIELD, can not unmarshal .. FIELD")
        .unless("response|upstream|output")
        .on(Statuses::Only(&[200, 500])),

    // The server.
    rule(ProviderTimeout, "timeout*, timed|time out, deadline .. exceeded|expired, took too long, 超时,
        failed_to|did_not respond|answer within|in_time")
        .on(Statuses::ServerSide),
    rule(ProviderTimeout, "request|model|upstream|gateway timed_out|timeout, deadline exceeded"),
    rule(EmptyResponse, "empty response|completion, no response|content from|generated").on(Statuses::ServerSide),
    rule(ServerError, "upstream connect error, connection reset|refused|error|closed|termination, bad gateway")
        .on(Statuses::ServerSide),
    rule(Overloaded, "service|temporarily|currently unavailable, no healthy upstream, 暂不可用|暂时不可用")
        .on(Statuses::ServerSide),
    rule(ServerError, "internal server|service error, upstream request failed, had an error .. processing,
        network error, 内部错误|网络错误")
        .on(Statuses::AnyBut(&[413])),

    // Remedies and bare error types, which say something only when nothing else did.
    rule(Billing, "add|purchase|buy more|a? credit|credits|funds|payment_method|package, recharge, top up, 充值")
        .on(Statuses::AnyBut(&[429, 503])),
    rule(Auth, "authentication error, unauthorized, invalid|bad token|key").on(Statuses::AnyBut(&[400, 403, 422, 429])),
    // A request that is worth sending again unchanged is not invalid.
    rule(Overloaded, "overloaded, being provisioned, temporarily unavailable, under|for maintenance")
        .on(Statuses::CallerSide),
    rule(ServerError, "FAILED get|receive|reach|connect .. provider|upstream|backend, connection reset|refused|closed,
        on our end|side, an internal|unexpected error")
        .on(Statuses::Only(&[400])),
    rule(ServerError, "try_again|retry later|shortly, try_again|retry in a few").on(Statuses::Only(&[400])),
    rule(ContentFilter, "invalid prompt").on(Statuses::Only(&[200])),
    rule(ModelNotFound, "not found error, 404 page? not found, unexpected|unknown endpoint|url|path"),
    rule(ServerError, "internal error").unless("invalid parameter").on(Statuses::ServerSide),
    rule(InvalidRequest, "invalid request|argument|parameter|params|prompt, bad request, validation error|exception")
        .on(Statuses::AnyBut(&[401, 402, 403, 404, 410, 413, 429, 502, 503, 504])),
    // A 400 that calls the request invalid is believed, since any talk of load in it is likelier an echo.
    rule(Overloaded, OVERLOAD),
    rule(RateLimit, RATE),
];
