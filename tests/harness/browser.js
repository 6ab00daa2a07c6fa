"use strict";
// Drives Chromium or Firefox for browser.py. Each line in is [method of the page, ...arguments]; each line out
// has its result, and whatever the page has logged, thrown, asked or fetched since the last.

const readline = require("readline");
// Debian's Firefox lacks playwright's patches, so it is driven by WebDriver BiDi.
const { chromium, _bidiFirefox } = require("playwright-core");

async function main() {
  const executablePath = process.argv[2];
  const browser = await (executablePath.includes("firefox") ? _bidiFirefox : chromium).launch({
    executablePath,
  });
  const page = await browser.newPage({
    viewport: { width: 1280, height: 800 },
    deviceScaleFactor: Number(process.argv[3]),
  });
  const troubles = [];
  let answer = null;
  page.setDefaultTimeout(60000);
  page.on("console", (message) => troubles.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => troubles.push(`thrown: ${error.stack}`));
  page.on(
    "request",
    (request) => request.isNavigationRequest() || troubles.push(`fetched: ${request.url()}`),
  );
  page.on("dialog", (dialog) => {
    if (answer === null) troubles.push(`dialog: ${dialog.message()}`);
    dialog.accept(answer || "");
    answer = null;
  });
  page.answerWith = (text) => (answer = text);
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [path, ...args] = JSON.parse(line);
    const [owner, method] = path.includes(".") ? path.split(".") : [null, path];
    let result = null;
    try {
      result = await (owner ? page[owner] : page)[method](...args);
    } catch (error) {
      troubles.push(`${path}: ${error.message}`);
    }
    const plain = ["evaluate", "url", "textContent", "isVisible", "inputValue"].includes(path);
    console.log(JSON.stringify([plain ? result : null, troubles.splice(0)]));
  }
  await browser.close();
}

main();
