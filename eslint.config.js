import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
  { files: ["src/**"], languageOptions: { globals: { ...globals.browser, ...globals.audioWorklet } } },
  { files: ["examples/**"], languageOptions: { globals: globals.node } },
];
