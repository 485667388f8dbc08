//! A series selector, taken apart so that the same series of another metric can be asked for.

use super::NAME;

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// Labels of the durations that their outcomes lack.
const DURATION_LABELS: [&str; 4] = ["phase", "quantile", "le", "type"];

/// `text` as a PromQL string, which has JSON's escapes among others.
pub(super) fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The text inside quotes, if it is all one string.
fn unquoted(text: &str) -> Option<String> {
    let quote = text.chars().next().filter(|first| QUOTES.contains(first))?;
    let inner = text[1..].strip_suffix(quote)?;
    serde_json::from_str(text).ok().or_else(|| (!inner.contains(quote)).then(|| inner.into()))
}

/// Splits at the commas that are in no string.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut escaped) = (None, false);
    let parts = text.split(move |c| {
        match quote {
            _ if std::mem::take(&mut escaped) => {}
            Some(open) if c == open => quote = None,
            Some(open) => escaped = c == '\\' && open != '`',
            None => quote = Some(c).filter(|c| QUOTES.contains(c)),
        }
        c == ',' && quote.is_none()
    });
    parts.map(str::trim).filter(|part| !part.is_empty())
}

pub(super) struct Selector<'a> {
    /// `None` where a pattern selects the metrics.
    pub metric: Option<String>,
    /// Each matcher of a label other than the name, and that label.
    matchers: Vec<(&'a str, &'a str)>,
}

impl<'a> Selector<'a> {
    /// Takes `name{a="b"}`, `{__name__="name"}` and Prometheus 3's `{"a.name", "a.label"="b"}`.
    /// The server is the judge of what is valid.
    pub fn new(text: &'a str) -> Self {
        let (name, rest) = text.split_once('{').unwrap_or((text, ""));
        let mut metric = Some(name.trim().to_owned()).filter(|name| !name.is_empty());
        let mut matchers = Vec::new();
        for matcher in split(rest.strip_suffix('}').unwrap_or(rest)) {
            let (label, value) = matcher.split_once(['=', '!']).unwrap_or_default();
            match (unquoted(matcher), label.trim().trim_matches(QUOTES)) {
                (Some(name), _) => metric = Some(name),
                (_, NAME) => metric = unquoted(value.trim()).or(metric),
                (_, label) => matchers.push((matcher, label)),
            }
        }
        Self { metric, matchers }
    }

    fn of(&self, metric: &str, keep: impl Fn(&str) -> bool) -> String {
        let is_plain = !metric.starts_with(|c: char| c.is_ascii_digit())
            && metric.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
        let name = (!is_plain).then(|| format!("{NAME}={}", literal(metric)));
        let kept = self.matchers.iter().filter(|(_, label)| keep(label)).map(|(matcher, _)| *matcher);
        match (Vec::from_iter(name.as_deref().into_iter().chain(kept)).join(","), is_plain) {
            (matchers, true) if matchers.is_empty() => metric.into(),
            (matchers, true) => format!("{metric}{{{matchers}}}"),
            (matchers, false) => format!("{{{matchers}}}"),
        }
    }

    /// The sum or the count of the selected histograms.
    pub fn part(&self, metric: &str) -> String {
        self.of(metric, |label| label != "le")
    }

    /// Selectors for the outcomes of the selected probes, from the narrowest to the widest.
    pub fn outcomes(&self, metric: &str) -> Vec<String> {
        let mut all =
            vec![self.of(metric, |label| !DURATION_LABELS.contains(&label)), self.of(metric, |_| false)];
        all.dedup();
        all
    }
}

#[cfg(test)]
mod tests {
    use super::Selector;

    #[test]
    fn another_metric_gets_the_same_matchers() {
        for (text, metric, outcomes) in [
            ("rtt", Some("rtt"), "ok"),
            (r#"rtt { job="a,b}", phase="rtt", }"#, Some("rtt"), r#"ok{job="a,b}"}"#),
            (r#"{"probe.rtt", "k8s.node"=~"a\",b"}"#, Some("probe.rtt"), r#"ok{"k8s.node"=~"a\",b"}"#),
            (r#"{"a"="b", 'é'}"#, Some("é"), r#"ok{"a"="b"}"#),
            (r#"{__name__="rtt", path=~`a\`, job!="x"}"#, Some("rtt"), r#"ok{path=~`a\`,job!="x"}"#),
            (r#"{__name__=~"rtt.*"}"#, None, "ok"),
        ] {
            let selector = Selector::new(text);
            assert_eq!((selector.metric.as_deref(), &*selector.outcomes("ok")[0]), (metric, outcomes));
        }
    }

    #[test]
    fn an_odd_name_stays_a_name() {
        assert_eq!(Selector::new("rtt").outcomes(r#"a"} or b{"#), [r#"{__name__="a\"} or b{"}"#]);
    }
}
