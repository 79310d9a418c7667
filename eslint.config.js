import js from "@eslint/js";
import globals from "globals";

const UI = "crates/gateway/ui";

export default [
  { ignores: ["**/target/", "**/.venv/", `${UI}/vendor/`] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: [`${UI}/**`], languageOptions: { globals: globals.node } },
  // Browser tests hand functions to the page, so they see both sets of globals.
  { files: [`${UI}/**`, "tests/browser/**"], languageOptions: { globals: globals.browser } },
  {
    files: [`${UI}/**`],
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Text from models and providers must stay text: use a template, or lib/markdown.js.",
        })),
      ],
    },
  },
];
