//! Prices and limits of hosted models, from the table that `catalogue/update.py` writes and describes.
//!
//! The table stays text in the binary. Only the sections of providers in use are read, and only while loading.

use std::collections::HashMap;

use protocol::ServiceTier;

use crate::pattern;
use crate::price::{Band, Price, Rates};

const TABLE: &str = include_str!("../catalogue/models.tsv");
/// The name of each section's row with the highest rates of its current models.
const ASSUMED_PRICE_NAME: &str = "?";
/// Has only an assumed price, for unknown hosts.
const DEFAULT_SECTION: &str = "default";

/// The table's sections that apply at each host, in order.
const HOSTS: &[(&str, &[&str])] = &[
    ("api.anthropic.com", &["anthropic"]),
    ("api.openai.com", &["openai"]),
    ("*.api.openai.com", &["openai"]),
    ("*.googleapis.com", &["google"]),
    ("api.x.ai", &["x-ai"]),
    ("api.deepseek.com", &["deepseek"]),
    ("api.minimax.io", &["minimax"]),
    ("api.minimaxi.com", &["minimax"]),
    ("api.moonshot.*", &["moonshotai"]),
    ("api.z.ai", &["zai"]),
    ("open.bigmodel.cn", &["zhipuai"]),
    ("api.mistral.ai", &["mistral"]),
    ("openrouter.ai", &["openrouter"]),
    ("api.groq.com", &["groq"]),
    ("api.cerebras.ai", &["cerebras"]),
    ("api.together.*", &["together"]),
    ("api.fireworks.ai", &["fireworks"]),
    ("api.novita.ai", &["novita"]),
    ("api.perplexity.ai", &["perplexity"]),
    ("api.cohere.*", &["cohere"]),
    ("inference.baseten.co", &["baseten"]),
    ("dashscope-intl.aliyuncs.com", &["dashscope"]),
    ("api.deepinfra.com", &["deepinfra"]),
    ("api.xiaomimimo.com", &["xiaomi"]),
    ("ai-gateway.vercel.sh", &["vercel"]),
    ("bedrock-*.amazonaws.com", &["aws"]),
    ("bedrock-*.api.aws", &["aws"]),
    ("*.azure.com", &["azure", "openai", "anthropic", "deepseek", "x-ai", "moonshotai"]),
];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Listing {
    pub context_window: Option<u64>,
    pub input_limit: Option<u64>,
    pub output_limit: Option<u64>,
    pub price: Option<Price>,
}

#[derive(Default)]
pub(crate) struct Catalogue {
    sections: HashMap<&'static str, Section>,
}

/// Maps names to the remaining columns of their rows.
#[derive(Default)]
struct Section {
    exact: HashMap<&'static str, &'static str>,
    /// In order of precedence.
    patterns: Vec<(&'static str, &'static str)>,
}

impl Catalogue {
    /// Searches the sections of each of `hosts` in turn.
    pub fn find_listing(&mut self, hosts: &[&str], model: &str) -> Listing {
        let model = model.to_lowercase();
        let row = list_sections(hosts).find_map(|id| self.load_section(id).find_row(&model));
        row.filter(|_| model != ASSUMED_PRICE_NAME).and_then(parse_row).unwrap_or_default()
    }

    /// Returns the price at which a budget counts a model that has none.
    pub fn find_assumed_price(&mut self, hosts: &[&str]) -> Price {
        let section = self.load_section(list_sections(hosts).next().unwrap_or(DEFAULT_SECTION));
        let price = section.find_row(ASSUMED_PRICE_NAME).and_then(|row| parse_row(row)?.price);
        price.expect("every section of the table has an assumed price")
    }

    fn load_section(&mut self, id: &'static str) -> &Section {
        self.sections.entry(id).or_insert_with(|| Section::parse(id))
    }
}

impl Section {
    fn parse(id: &str) -> Section {
        let rows = TABLE.split_once(&format!("\n[{id}]\n")).map_or("", |(_, rest)| rest);
        let mut section = Section::default();
        for (names, columns) in rows.lines().map_while(|row| row.split_once('\t')) {
            if names.contains('*') {
                section.patterns.push((names, columns));
            } else {
                section.exact.extend(names.split(' ').map(|name| (name, columns)));
            }
        }
        section
    }

    /// An unlisted snapshot, such as `NAME-2027-03-01`, has the row of `NAME`.
    fn find_row(&self, model: &str) -> Option<&'static str> {
        let find_by_pattern =
            || self.patterns.iter().find(|(name, _)| pattern::matches(name, model)).map(|(_, row)| row);
        self.exact.get(model).or_else(find_by_pattern).or_else(|| self.exact.get(strip_date(model)?)).copied()
    }
}

fn list_sections(hosts: &[&str]) -> impl Iterator<Item = &'static str> {
    let entries = hosts.iter().filter_map(|host| HOSTS.iter().find(|(known, _)| pattern::matches(known, host)));
    entries.flat_map(|(_, sections)| sections.iter().copied())
}

/// Removes a `-YYYYMMDD` or `-YYYY-MM-DD` suffix.
fn strip_date(model: &str) -> Option<&str> {
    ["-20000000".len(), "-2000-00-00".len()].into_iter().find_map(|length| {
        let (name, date) = model.split_at_checked(model.len().checked_sub(length)?)?;
        (date.starts_with("-20") && date.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')).then_some(name)
    })
}

fn parse_row(row: &str) -> Option<Listing> {
    let mut columns = row.split('\t');
    let [context_window, input_limit, output_limit] = std::array::from_fn(|_| columns.next()?.parse().ok());
    let regional_multiplier = columns.next()?.parse().unwrap_or(1.0);
    let price = parse_price(columns.next()?, regional_multiplier);
    Some(Listing { context_window, input_limit, output_limit, price })
}

fn parse_price(column: &str, regional_multiplier: f64) -> Option<Price> {
    let mut bands: Vec<_> = column.split(' ').map(parse_band).collect::<Option<_>>()?;
    let base_index = bands.iter().position(|band| band.tier == ServiceTier::Standard && band.threshold == 0)?;
    Some(Price { base: bands.remove(base_index).rates, bands, regional_multiplier })
}

fn parse_band(text: &str) -> Option<Band> {
    let (tier, rest) = text.split_once('>')?;
    let (threshold, rates) = rest.split_once(':')?;
    let tier = match tier {
        "standard" => ServiceTier::Standard,
        "flex" => ServiceTier::Flex,
        "priority" => ServiceTier::Priority,
        "ultrafast" => ServiceTier::Ultrafast,
        _ => return None,
    };
    let mut rates = rates.split(',');
    let [input, output, cache_read, cache_write, long_cache_write] =
        std::array::from_fn(|_| rates.next()?.parse().ok());
    let rates = Rates { input: input?, output: output?, cache_read, cache_write, long_cache_write };
    Some(Band { tier, threshold: threshold.parse().ok()?, rates })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses() {
        let rows: Vec<_> = TABLE.lines().filter_map(|line| line.split_once('\t')).collect();
        assert!(rows.len() > 2000, "only {} rows", rows.len());
        for (names, columns) in rows {
            let listing = parse_row(columns).unwrap();
            assert_eq!(listing.price.is_none(), columns.ends_with('-'), "{names}");
            assert!(listing.input_limit <= listing.context_window, "{names}");
            assert!(!(names.contains('*') && names.contains(' ')), "a pattern must have its own row: {names}");
        }
    }

    #[test]
    fn every_section_is_used_and_has_an_assumed_price() {
        let mut catalogue = Catalogue::default();
        for host in HOSTS.iter().map(|(host, _)| *host).chain(["unknown.example"]) {
            assert!(catalogue.find_assumed_price(&[host]).base.output >= 25.0, "{host}");
        }
        assert_eq!(catalogue.sections.len(), TABLE.lines().filter(|line| line.starts_with('[')).count());
    }
}
