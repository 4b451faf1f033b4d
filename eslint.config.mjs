import js from "@eslint/js";

export default [
  { ignores: ["build/", "build-*/", "runs/", ".*/"] },
  js.configs.recommended,
  // tsc knows the browser's and Node's globals, and checks the names.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error", "no-var": "error", "no-shadow": "error" } },
  {
    files: ["engine/report/assets/*.js"],
    languageOptions: { sourceType: "script" },
    // The report shows names that came from files. They must never be read as markup.
    rules: {
      "no-restricted-properties": [
        "error",
        { property: "innerHTML" },
        { property: "outerHTML" },
        { property: "insertAdjacentHTML" },
      ],
    },
  },
];
