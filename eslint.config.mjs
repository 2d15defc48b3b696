import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    // The page's files are joined into one script. tsc checks the names that they share.
    files: ["src/report/page/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      "no-undef": "off",
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
    },
  },
];
