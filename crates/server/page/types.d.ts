// The server's replies, as far as the page reads them, and what the views share.

type Side = "user" | "service";
type Better = "lower" | "higher";
type Basis = "measured" | "inferred" | "attributes" | "prior";

/** The fields of the address. */
type State = Record<string, string | undefined>;

interface Metric {
  name: string;
  unit: string | null;
  better: Better | null;
}

interface Model {
  model: string;
  users: number;
  services: number;
  unmeasured_users: number;
  unmeasured_services: number;
  user_attributes: string[];
  service_attributes: string[];
  measurements: number;
  present: string | null;
  last_measured: string | null;
  metrics: Metric[];
  can_update: boolean;
  refit_due: string | null;
  /** Null while the server has no model, and then alone among these fields. */
  file_digest: string | null;
}

/** What every view is drawn from. */
interface Page {
  state: State;
  model: Model;
  /** The chosen metric, with the direction that the reader gave where the model has none. */
  metric: Metric;
  /** The fields that put a question about that metric. */
  about: { metric: string; better: Better | null };
}

interface Interval {
  prediction: number;
  "q0.1": number;
  "q0.9": number;
}

interface Incident {
  scope: "pair" | "user" | "service" | "groups";
  user: string | null;
  service: string | null;
  kind: "worse" | "better" | "failing";
  factor: number | null;
  since: string | null;
  until: string | null;
  witnesses: number;
  share: number;
  episodes: number;
}

/** An incident, with the metrics that show it. */
interface Finding extends Incident {
  metrics: string[];
}

interface Span {
  first: string;
  last: string;
  count: number;
}

interface Bin extends Span {
  group: string | null;
  groups: number;
  at_fault: boolean;
  singled_out: boolean;
}

interface Axis {
  total: number;
  shown: number;
  grouped: boolean;
  bins: Bin[];
  found: number | null;
  wider: Span | null;
}

interface Block {
  prediction: number;
  lowest: number;
  highest: number;
  failure_rate: number;
  measured: number;
  sampled: boolean;
}

interface Recommendation extends Interval {
  user: string;
  rank: number;
  service: string;
  score: number | null;
  failure_rate?: number;
  basis: Basis;
  note?: string;
  last_measured?: string | null;
  slos?: { metric: string; prediction: number; chance: number }[];
}

interface Probe {
  user: string;
  service: string;
  gain: number;
  prediction: number;
  basis: Basis;
  reason?: string;
}

interface Site {
  service: string;
  kept: boolean;
  gain: number;
  covered: number;
  covered_if_lost: number;
  share: number;
  basis: Basis;
}

interface Replies {
  model: Model;
  ids: { users: string[]; services: string[] };
  incidents: { incidents: Incident[]; notices: string[] };
  matrix: { users: Axis; services: Axis; blocks: (Block | null)[][] };
  pair: {
    basis: Basis;
    failure_rate: number | null;
    percentiles: number[];
    slo: { limit: number; chance: number } | null;
    samples: { time: string | null; value: number | null }[];
    periods: (Interval & { time: string })[][];
  };
  recommend: { recommendations: Recommendation[]; notices: string[] };
  place: {
    covered: number;
    quantile?: number | null;
    sites: Site[];
    next: { service: string; gain: number } | null;
    users: { user: string; service: string; prediction: number; chance: number; basis: Basis }[];
    notices: string[];
  };
  plan: { probes: Probe[]; notices: string[] };
}

/** Where a question stands. While `busy`, the reply is to the question before. */
interface Answer<Reply> {
  reply?: Reply;
  error?: import("./server.js").Failure;
  busy: boolean;
}
