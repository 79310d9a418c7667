// The parts of the admin API that the UI reads. `/api/openapi.json` describes all of it.

export type ModelState = "ready" | "cooling" | "probing";
export type Scope = "model" | "key_on_model" | "key" | "provider";
export type Fault = "overload" | "rate_limit" | "bad_key" | "silence" | "stall" | "cut";

export interface Status {
  version: string;
  now: string;
  uptimeSeconds: number;
  demo: boolean;
  configError: string | null;
  storageError: string | null;
  agents: Agent[];
  cooldowns: Cooldown[];
  skipped: Skipped[];
  spend: Spend;
  clients: ClientUsage[];
  cluster: Cluster | null;
}

export interface Agent {
  name: string;
  chain: Link[];
  serving: string | null;
  onFallback: boolean;
  spend: Spend;
  fallbackBudgetUsd: number | null;
  fallbackBudgetSpentUsd: number;
}

export interface Link {
  ref: string;
  state: ModelState;
}

export interface Cooldown {
  target: string;
  scope: Scope;
  key: number | null;
  sessionOnly: boolean;
  client: string | null;
  rule: string;
  state: ModelState;
  reason: string;
  cooldownUntil: string;
  lastError: string | null;
  request: string | null;
  summary: string;
}

export interface Skipped {
  ref: string;
  why: string;
  remedy: string;
}

export interface Spend {
  primaryUsd: number;
  fallbackUsd: number;
  unpricedAttempts: number;
}

export interface ClientUsage {
  id: string;
  requests: number;
  inputTokens: number;
  outputTokens: number;
  refused: number;
  usd: number;
  unpricedAttempts: number;
  dailyUsd: number | null;
  requestsPerMinute: number | null;
}

export interface Cluster {
  address: string;
  connected: boolean;
  error: string | null;
}

export interface Models {
  models: Model[];
}

export interface Model {
  ref: string;
  provider: string;
  keys: number;
  contextWindow: number | null;
  state: ModelState;
  cooldownUntil: string | null;
  reason: string | null;
  scope: Scope | null;
  silence: string | null;
  lastError: string | null;
  series: Point[];
}

export interface Point {
  at: string;
  attempts: number;
  successRate: number | null;
  firstTokenMs: number | null;
}

export interface ResetDone {
  summary: string;
}

export interface Requests {
  requests: Request[];
  next: string | null;
}

export interface Request {
  id: string;
  startedAt: string;
  agent: string;
  client: string | null;
  session: string | null;
  api: string;
  streamed: boolean;
  operation: "generation" | "token_count" | "canary";
  rehearsal: boolean;
  outcome: "answered" | "failed" | "cancelled";
  model: string | null;
  fallback: boolean;
  ms: number;
  costUsd: number | null;
  summary: string;
  attempts: Attempt[];
  timeline: Step[];
}

export interface Attempt {
  model: string;
  skipped: boolean;
  key: number;
  reason: string | null;
  message: string | null;
  inputTokens: number;
  outputTokens: number;
  tokensEstimated: boolean;
  costUsd: number | null;
  notes: string[];
  summary: string;
}

export interface Step {
  kind: "answered" | "failed" | "skipped" | "cancelled" | "wait";
  attempt: number | null;
  startMs: number;
  ms: number;
  text: string;
}

export interface Sessions {
  sessions: Session[];
  total: number;
}

export interface Session {
  id: string;
  title: string;
  agent: string;
  model: string | null;
  state: "idle" | "running";
  updatedAt: string;
}

export interface SessionSettings {
  title?: string;
  agent?: string;
  model?: string;
  systemPrompt?: string;
}

export interface SessionView extends Session {
  systemPrompt: string | null;
  error: TurnError | null;
  turn: Turn | null;
  messages: Message[];
  hasMore: boolean;
}

export interface Message {
  id: number;
  role: "user" | "assistant" | "notice";
  text: string;
  model: string | null;
  fallback: boolean;
  reasoning: string | null;
  request: string | null;
  note: string | null;
  state: "queued" | "running" | "answered" | "failed" | "stopped" | null;
  error: TurnError | null;
  partial: string | null;
  command: string | null;
}

export interface TurnError {
  message: string;
  request: string | null;
  attempts: Attempt[];
}

export interface Turn {
  seq: number;
  message: number;
  request: string;
  phase: "asking" | "waiting" | "answering";
  since: string;
  status: string;
  model: string | null;
  fallback: boolean;
  failures: string[];
  text: string;
  reasoning: string;
}

export interface Commands {
  commands: Command[];
}

export interface Command {
  name: string;
  arguments: string;
  description: string;
  values: string[];
}

export interface Demo {
  models: DemoModel[];
  stories: Story[];
}

export interface DemoModel {
  ref: string;
  fault: Fault | null;
}

export interface Story {
  id: string;
  title: string;
  description: string;
}

export interface StoryStarted {
  session: string;
}

export type Event =
  | { type: "hello"; now: string; version: string }
  | { type: "ping"; now: string }
  | { type: "session"; session: Session; error: TurnError | null }
  | { type: "session_deleted"; session: string }
  | { type: "message"; session: string; message: Message }
  | { type: "turn"; session: string; turn: Turn }
  | { type: "text"; session: string; seq: number; text: string; reasoning: string }
  | { type: "resync" | "request" | "more_requests" | "cooldown_entered" | "cooldown_left" | "config" | "demo" };
