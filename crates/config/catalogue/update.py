#!/usr/bin/env python3
"""update.py WHEEL: merges the price file of a litellm wheel into models.tsv.

Get the wheel with `pip download --no-deps litellm`. A name that the wheel does not list keeps its row, so no model
loses its price. The oldest such rows, which include most of OpenRouter's, came from genai-prices 0.2.1.

A row is `NAMES WINDOW INPUT_LIMIT OUTPUT_LIMIT REGIONAL_MULTIPLIER BANDS`, separated by tabs, with `-` for unknown.
A band is `TIER>INPUT_TOKENS:INPUT,OUTPUT,CACHE_READ,CACHE_WRITE,LONG_CACHE_WRITE`, in dollars per million tokens.
"""

import datetime
import json
import re
import sys
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

Entry = dict[str, Any]
Rates = list[float | None]
Bands = dict[tuple[str, int], Rates]

TABLE_FILE = Path(__file__).resolve().parent / "models.tsv"
PRICE_FILE = "litellm/model_prices_and_context_window_backup.json"
UNKNOWN = "-"
# The name of each section's row with the rates at which a budget counts an unlisted model.
ASSUMED_PRICE_NAME = "?"
MIN_ASSUMED_RATES = (5.0, 25.0)
# The section for hosts that have none of their own.
DEFAULT_SECTION = "default"

# litellm's providers for each section, in order of precedence.
SECTION_PROVIDERS = {
    "anthropic": ["anthropic"],
    "aws": ["bedrock_converse", "bedrock", "bedrock_mantle"],
    "azure": ["azure", "azure_ai"],
    "baseten": ["baseten"],
    "cerebras": ["cerebras"],
    "cohere": ["cohere_chat"],
    "dashscope": ["dashscope"],
    "deepinfra": ["deepinfra"],
    "deepseek": ["deepseek"],
    "fireworks": ["fireworks_ai"],
    "google": ["gemini", "vertex_ai-language-models", "vertex_ai"],
    "groq": ["groq"],
    "minimax": ["minimax"],
    "mistral": ["mistral"],
    "moonshotai": ["moonshot"],
    "novita": ["novita"],
    "openai": ["openai"],
    "openrouter": ["openrouter"],
    "perplexity": ["perplexity"],
    "together": ["together_ai"],
    "vercel": ["vercel_ai_gateway"],
    "x-ai": ["xai"],
    "xiaomi": ["xiaomi_mimo"],
    "zai": ["zai"],
    "zhipuai": ["bigmodel"],
}
# OpenRouter resells these vendors' models at their list prices. litellm lists few of them under its name.
OPENROUTER_VENDORS = ("anthropic", "openai", "google", "x-ai")
# Models that litellm lacks under their vendor, with the key of a reseller whose other prices equal the vendor's.
RESELLER_KEYS = {("minimax", "minimax-m4"): "tencent/minimax-m4"}
# Elsewhere, an output limit of up to MAX_PLACEHOLDER_LIMIT is often a placeholder, which would truncate answers.
SECTIONS_WITH_EXACT_LIMITS = ("anthropic", "aws", "azure", "google", "openai")
MAX_PLACEHOLDER_LIMIT = 8192
# The input limit of each OpenAI window that has one. litellm's `max_input_tokens` is either number.
OPENAI_INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}
TIER_SUFFIXES = {"standard": "", "flex": "_flex", "priority": "_priority", "ultrafast": "_ultrafast"}
RATE_KEYS = (
    ["input_cost_per_token"],
    ["output_cost_per_token"],
    ["cache_read_input_token_cost"],
    ["cache_creation_input_token_cost"],
    ["cache_creation_input_token_cost_above_1hr", "cache_creation_input_token_cost_above_12hr"],
)


class Row(NamedTuple):
    window: str = UNKNOWN
    input_limit: str = UNKNOWN
    output_limit: str = UNKNOWN
    regional_multiplier: str = UNKNOWN
    bands: str = UNKNOWN


Section = dict[str, Row]


def read_rates(entry: Entry, suffix: str) -> Rates | None:
    values = [next((entry[key + suffix] for key in keys if key + suffix in entry), None) for keys in RATE_KEYS]
    if values[0] is None or values[1] is None:
        return None
    # A cache rate of 0 means that the provider has no such rate.
    return [values[0] * 1e6, values[1] * 1e6, *(value * 1e6 if value else None for value in values[2:])]


def scale_rates(rates: Rates, factor: float) -> Rates:
    return [rate and rate * factor for rate in rates]


def read_bands(entry: Entry) -> Bands:
    bands: Bands = {}
    thresholds = {int(match[1]) for key in entry if (match := re.search(r"_above_(\d+)k_tokens", key))}
    for tier, tier_suffix in TIER_SUFFIXES.items():
        for thousands in [0, *sorted(thresholds)]:
            if rates := read_rates(entry, (f"_above_{thousands}k_tokens" if thousands else "") + tier_suffix):
                bands[tier, thousands * 1000] = rates
    for band in entry.get("tiered_pricing", []):
        if "range" in band and (rates := read_rates(band, "")):
            bands["standard", int(band["range"][0])] = rates
    base = bands.get(("standard", 0))
    # litellm also gives a price of 0 to models that are not billed by the token.
    if not base or not (base[0] or base[1] or entry.get("supports_function_calling")):
        return {}
    if factor := entry.get("provider_specific_entry", {}).get("fast"):
        bands |= {("priority", start): scale_rates(rates, factor) for (tier, start), rates in bands.items() if tier == "standard"}
    for rates in bands.values():
        # A missing cache rate keeps its ratio to the input rate.
        proportional = scale_rates(base, (rates[0] or 0) / base[0]) if base[0] else base
        rates[2:] = [rate or default for rate, default in zip(rates[2:], proportional[2:], strict=True)]
    return bands


def format_bands(bands: Bands) -> str:
    def format_rates(rates: Rates) -> str:
        return ",".join("" if rate is None else f"{rate:.7g}" for rate in rates).rstrip(",")

    return " ".join(f"{tier}>{start}:{format_rates(rates)}" for (tier, start), rates in sorted(bands.items())) or UNKNOWN


def build_row(section_id: str, name: str, entry: Entry) -> Row:
    window, input_limit, output_limit = entry.get("max_input_tokens"), None, entry.get("max_output_tokens")
    if re.search(r"gpt-|daybreak", name) and output_limit == 128_000:
        window, input_limit = next((pair for pair in OPENAI_INPUT_LIMITS.items() if window in pair), (window, None))
    is_placeholder = section_id not in SECTIONS_WITH_EXACT_LIMITS and (output_limit or 0) <= MAX_PLACEHOLDER_LIMIT
    if is_placeholder or (window and output_limit and output_limit >= window):
        output_limit = None
    window_text, input_text, output_text = (str(int(limit)) if limit else UNKNOWN for limit in (window, input_limit, output_limit))
    regional_multiplier = entry.get("provider_specific_entry", {}).get("us", UNKNOWN)
    return Row(window_text, input_text, output_text, str(regional_multiplier), format_bands(read_bands(entry)))


def list_entries(source: dict[str, Entry], providers: list[str], today: str) -> dict[str, Entry]:
    """Returns the text models by their lower-case ids, with the price changes that have taken effect."""
    entries: dict[str, Entry] = {}
    for provider in providers:
        prefix = provider.removesuffix("-language-models").removesuffix("_converse") + "/"
        # Where a model has two keys, the one with the provider's prefix has precedence.
        for key, entry in sorted(source.items(), key=lambda item: not item[0].startswith(prefix)):
            name = key.removeprefix(prefix).lower()
            is_regional_key = provider.startswith(("azure", "bedrock")) and "/" in name
            is_text_model = entry.get("litellm_provider") == provider and entry.get("mode") in ("chat", "responses")
            if is_text_model and not is_regional_key and not re.search(r"[\s*]", name):
                changes = sorted(entry.get("scheduled_pricing", []), key=lambda change: change["effective_at"])
                due = {key: value for change in changes if change["effective_at"][:10] <= today for key, value in change.items()}
                entries.setdefault(name, entry | due)
    return entries


def build_assumed_row(entries: list[Entry]) -> Row:
    """Returns the highest standard input and output rates of `entries`, with conservative rates for the cache."""
    standard = [(start, rates) for entry in entries for (tier, start), rates in read_bands(entry).items() if tier == "standard"]
    bands: Bands = {}
    for start in sorted({0, *(start for start, _ in standard)}):
        applicable = [MIN_ASSUMED_RATES, *(rates for band_start, rates in standard if band_start <= start)]
        input_rate, output_rate = (max(rates[index] or 0 for rates in applicable) for index in (0, 1))
        highest: list[float | None] = [input_rate, output_rate, input_rate * 0.5, input_rate * 1.25]
        if highest not in bands.values():
            bands["standard", start] = highest
    return Row(bands=format_bands(bands))


def read_table() -> dict[str, Section]:
    sections: dict[str, Section] = defaultdict(dict)
    section_id = ""
    for line in TABLE_FILE.read_text().splitlines()[1:]:
        if line.startswith("["):
            section_id = line.strip("[]")
            continue
        names, *columns = line.split("\t")
        for name in names.split():
            sections[section_id].setdefault(name, Row(*columns))
    return sections


def merge_rows(section: Section, updates: Section) -> None:
    """Keeps an old window or price that an update lacks. A pattern such as `NAME*` follows the row of `NAME`."""
    for name, update in updates.items():
        old = section.get(name, Row())
        section[name] = update._replace(**{key: getattr(old, key) for key in ("window", "bands") if getattr(update, key) == UNKNOWN})
    for pattern, old in section.items():
        stem = re.sub(r"(-20|@)?\*$", "", pattern)
        if stem != pattern and stem in updates and updates[stem].bands != UNKNOWN:
            section[pattern] = section[stem]._replace(window=old.window) if section[stem].window == UNKNOWN else section[stem]


def format_section(section: Section) -> list[str]:
    """Groups the exact names that have equal rows. Patterns keep their order, because the first match applies."""
    names_by_row: dict[Row, list[str]] = defaultdict(list)
    for name in sorted(name for name in section if "*" not in name):
        names_by_row[section[name]].append(name)
    exact_lines = ["\t".join([" ".join(names), *row]) for row, names in names_by_row.items()]
    return exact_lines + ["\t".join([name, *row]) for name, row in section.items() if "*" in name]


def main(wheel_path: Path) -> None:
    with zipfile.ZipFile(wheel_path) as wheel:
        source = json.loads(wheel.read(PRICE_FILE))
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    entries = {section_id: list_entries(source, providers, today) for section_id, providers in SECTION_PROVIDERS.items()}
    for (section_id, name), key in RESELLER_KEYS.items():
        if key in source:
            entries[section_id].setdefault(name, source[key])
    current = {
        section_id: {name: entry for name, entry in models.items() if entry.get("deprecation_date", "9999") > today}
        for section_id, models in entries.items()
    }
    for vendor in OPENROUTER_VENDORS:
        for name, entry in current[vendor].items():
            if entry.get("input_cost_per_token") and not re.search(r"/|-20\d\d", name):
                resold_name = f"{vendor}/" + re.sub(r"(?<=\d)-(?=\d$)", ".", name)
                entries["openrouter"].setdefault(resold_name, entry)
                current["openrouter"].setdefault(resold_name, entry)
    sections = read_table()
    for section_id, models in entries.items():
        merge_rows(sections[section_id], {name: build_row(section_id, name, entry) for name, entry in models.items()})
        sections[section_id][ASSUMED_PRICE_NAME] = build_assumed_row(list(current[section_id].values()))
    vendor_entries = [entry for vendor in OPENROUTER_VENDORS for entry in current[vendor].values()]
    sections[DEFAULT_SECTION][ASSUMED_PRICE_NAME] = build_assumed_row(vendor_entries)
    lines = [f"# Generated by update.py from litellm {wheel_path.name.split('-')[1]}, as of {today}. See LICENSE-*"]
    for section_id, section in sorted(sections.items()):
        lines += [f"[{section_id}]", *format_section(section)]
    TABLE_FILE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
