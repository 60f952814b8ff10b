// One person's visit in Chromium. The tests build on each other.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";

import { api, csv, SLUICE_KEY, visitor } from "./browser.js";

const { SLOW_URL, WORKBOOK = "" } = process.env;
const { page, see, follow, press, look } = await visitor();
const folder = mkdtempSync(`${tmpdir()}/pages-`);
after(() => rmSync(folder, { recursive: true }));

test("signing in by keyboard leads to the page that was wanted", async () => {
  await page.goto("/holds");
  await page.getByLabel("API key").fill("wrong");
  await page.keyboard.press("Enter");
  await see("That key is unknown");
  await look("sign-in");
  await page.keyboard.type(SLUICE_KEY);
  await page.keyboard.press("Enter");
  await see("Nothing waits for a decision");
  await follow("Feeds");
  await see("No feeds yet");
  await look("empty");
});

test("a dropped file becomes a registered contract", async () => {
  await follow("Draft one from a file");
  const dataTransfer = await page.evaluateHandle(`{
    const dropped = new DataTransfer();
    dropped.items.add(new File([${JSON.stringify(readFileSync("examples/trades-good.csv", "utf8"))}], "trades.csv"));
    dropped;
  }`);
  await page.locator(".drop").dispatchEvent("drop", { dataTransfer });
  await see("The contract has no errors");
  const editor = page.getByLabel("Edit the contract");
  const draft = await editor.inputValue();
  await editor.fill(`${draft}    - col_vals_lt: {columns: price, valeu: 101}\n`);
  await see("did you mean `value`?");
  await page.getByRole("button", { name: /^line \d+/ }).first().click();
  assert.match(await page.evaluate("getSelection().toString()"), /valeu/);
  await look("try-lint");
  const edited = `${draft}    - col_vals_lt: {columns: price, value: 101}\n`;
  await editor.fill(edited);
  await press("Preview");
  await page.locator("mark", { hasText: "101.25" }).waitFor();
  await look("try-preview");
  await press("Register");
  await see("is registered");
  assert.equal(await (await page.request.get("/v1/contracts/trades/versions/latest/source")).text(), edited);
  await editor.fill(draft);
  await press("Register");
  await see("registered with other content");
  assert.equal(await editor.inputValue(), draft);
});

test("the demonstration shows where a field broke, and its holds can be decided", async () => {
  execFileSync("examples/demo/load");
  await follow("Feeds");
  await see("2 held");
  await look("feeds");
  await page.getByLabel("Search feeds").fill("WEB-shop");
  await press("Filter");
  await page.waitForURL(/q=/);
  assert.equal(await page.locator(".feeds tbody tr").count(), 1);
  await follow("orders");
  const currency = page.locator(".grid tr", { hasText: "currency" });
  assert.match(await currency.locator(".since").innerText(), /failing since\s+2026-03-30/);
  for (const text of ["ISO 4217 code", "Changes from 1.0.0", "finance@example.org"]) await see(text);
  await look("contract");
  await follow("2026-03-31");
  await page.locator("mark", { hasText: "eur" }).first().waitFor();
  await look("report");
  const [rows] = await Promise.all([page.waitForEvent("download"), follow("Invalid rows")]);
  assert.match(readFileSync(await rows.path(), "utf8"), /,eur,/);

  await follow("Holds");
  await look("holds");
  for (const [action, partition, status] of [["Release", "31", "degraded"], ["Reject", "30", "held"]]) {
    await page.getByLabel("Reason").first().fill("The shop has confirmed it.");
    await Promise.all([page.waitForEvent("load"), press(action)]);
    const gate = await page.request.get(`/v1/contracts/orders/partitions/2026-03-${partition}`);
    assert.equal((await gate.json()).status, status);
  }
  await see("Nothing waits for a decision");
});

test("the Try page loses no edit, and takes a sheet and a name", async () => {
  await page.goto("/try");
  const editor = page.getByLabel("Edit the contract");
  await editor.fill("");
  await page.getByLabel("Drop a file").setInputFiles(WORKBOOK);
  await see("Enter one of the sheets");
  await look("try-sheets");
  await page.getByLabel("Sheet").fill("Forward");
  await press("Draft from the file");
  await see("The contract has no errors");
  const edited = `${await editor.inputValue()}# Mine.\n`;
  assert.match(edited, /points/);
  await editor.fill(edited);
  await press("Draft from the file");
  await see("A draft would replace the text");
  assert.equal(await editor.inputValue(), edited);
  await follow("Holds");
  await follow("Try");
  await page.waitForLoadState();
  assert.equal(await editor.inputValue(), edited);

  await page.getByLabel("Drop a file").setInputFiles(csv("a\n1\n"));
  await see("In this preview");
  await press("Draft from the file");
  await press("Replace the text with a draft");
  await see("The contract has no errors");
  assert.doesNotMatch(await editor.inputValue(), /Mine/);

  const nameless = ["steps: [col_exists: {columns: a}]", '{"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "required": ["a"]}'];
  for (const [index, text] of nameless.entries()) {
    await page.getByLabel("Name", { exact: true }).fill("");
    await editor.fill(text);
    await press("Register");
    await see("Enter a name for the contract");
    await page.getByLabel("Name", { exact: true }).fill(`named-${index}`);
    await press("Register");
    await see(`named-${index} 1`);
  }
});

test("a running validation's page follows it to its end", async () => {
  const { id } = await api("/contracts/trades/validations/from-url?wait=0", { url: SLOW_URL });
  await page.goto(`/validations/${id}`);
  await see("rows validated so far");
  await api(`/validations/${id}/cancel`, "");
  await see("cancelled by admin");
  assert.equal(await page.locator("progress").count(), 0);
});

test("hostile text in every field stays text", async () => {
  const text = `"'></textarea></title></svg><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}&amp;/../?#`;
  const escaped = encodeURIComponent(text);
  const contract = (version: string) => ({
    name: text,
    version,
    owner: text,
    consumers: [text],
    description: text + version,
    schema: { [text]: "String", n: "Int64" },
    columns: { [text]: { description: text, unit: text, concept: text } },
    steps: [
      { col_vals_in_set: { columns: text, set: [`${text}!`], id: text, brief: text.replace(/[{}]/g, "") } },
      { col_vals_gt: { columns: "n", value: 0, segments: text } },
    ],
  });
  await api("/contracts", contract("first"));
  await api("/contracts", contract(text));
  await api(`/contracts/${escaped}/lines/labels/subscribers/${escaped}`, { contact: text }, "PUT");
  const cell = `"${text.replaceAll('"', '""')}"`;
  const batch = `${cell},n\n${cell},${cell}\n${cell},-1\n${cell}\n`;
  await api(`/contracts/${escaped}/validations?partition=${escaped}&context=note=${escaped}`, batch);
  const { key } = await api("/keys", { name: text, role: "admin" });
  await press("Sign out");
  await page.getByLabel("API key").fill(key);
  await press("Sign in");

  await page.getByLabel("Search feeds").fill(text);
  await press("Filter");
  await page.waitForURL(/q=/);
  assert.equal(await page.getByLabel("Search feeds").inputValue(), text);
  await look("hostile-feeds");
  await follow(text);
  assert.equal(await page.title(), `${text} · Sluice`);
  await look("hostile-contract");
  await follow("Partitions");
  await page.locator(".partitions a").first().click();
  await see("No. Its batch failed");
  await look("hostile-partitions");
  for (const list of ["validations", "check-results"]) {
    await page.goto(`/${list}?owner=${escaped}`);
    assert.equal(await page.getByLabel("Owner").inputValue(), text);
    assert.ok(await page.locator(`.${list} tbody tr`).count());
    await look(`hostile-${list}`);
  }
  await api(`/references/${escaped}`, `${cell}\n1\n`, "PUT");
  await page.goto(`/references?name=${escaped}`);
  await look("hostile-references");
  await follow("Holds");
  await look("hostile-holds");
  await follow("Read the report");
  await page.getByLabel("Reason").fill(text);
  await press("Reject");
  await see(`“${text}”`);
  assert.equal(await page.locator("mark").first().innerText(), text);
  await look("hostile-report");
  const [file] = await Promise.all([page.waitForEvent("download"), follow("Report as HTML")]);
  await file.saveAs(`${folder}/report.html`);

  await page.goto("/try");
  await page.getByLabel("Drop a file").setInputFiles({ name: `${text}.csv`, mimeType: "text/csv", buffer: Buffer.from(batch) });
  await see("The contract has no errors");
  await page.getByLabel("Edit the contract").fill(JSON.stringify({ name: "x", steps: [{ [text]: {} }] }));
  await see("is not a step method");
  await look("hostile-try");
  await page.goto(`/contracts/${escaped}-absent`);
  await see("is registered under the name");
  await look("hostile-problem");
  await page.goto(`file://${folder}/report.html`);
  assert.equal(await page.locator("mark").first().innerText(), text);
  await look("hostile-file");
});
