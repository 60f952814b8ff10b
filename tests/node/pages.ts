// One person's visit in Chromium. The tests build on each other.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, afterEach, test } from "node:test";

import { chromium } from "playwright-core";

const { SLUICE_URL, SLUICE_KEY = "", SLOW_URL, SLUICE_SCREENSHOTS } = process.env;
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const page = await browser.newPage({ baseURL: SLUICE_URL, viewport: { width: 1200, height: 800 } });
const folder = mkdtempSync(`${tmpdir()}/pages-`);
after(() => browser.close().then(() => rmSync(folder, { recursive: true })));

const complaints: string[] = [];
page.on("pageerror", (error) => complaints.push(error.message));
page.on("dialog", (dialog) => complaints.push(`a dialog: ${dialog.message()}`));
page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && complaints.push(line.text()));
page.on("request", (request) => {
  if (![SLUICE_URL, "data:", "file:"].some((start) => request.url().startsWith(`${start}`))) complaints.push(request.url());
});
afterEach(() => assert.deepEqual(complaints.splice(0), []));

async function api(route: string, body: unknown, method = "POST"): Promise<Record<string, string>> {
  const answer = await fetch(`${SLUICE_URL}/v1${route}`, {
    method,
    headers: { Authorization: `Bearer ${SLUICE_KEY}` },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
  assert.ok(answer.ok, await answer.clone().text());
  return answer.json();
}

const see = (text: string | RegExp) => page.getByText(text).filter({ visible: true }).first().waitFor();
const follow = (name: string) => page.getByRole("link", { name }).first().click();
const press = (name: string) => page.getByRole("button", { name }).first().click();

/** At each width, nothing sticks out of the page, and no user's text has become an element. */
async function look(name: string): Promise<void> {
  for (const width of [375, 1200]) {
    await page.setViewportSize({ width, height: 800 });
    if (SLUICE_SCREENSHOTS) await page.screenshot({ path: `${SLUICE_SCREENSHOTS}/${name}-${width}.png`, fullPage: true });
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, name);
  }
  assert.equal(await page.locator("img, [onerror], main script").count(), 0, name);
}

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
  await press("Search");
  await page.waitForURL(/q=/);
  assert.equal(await page.locator(".feeds tbody tr").count(), 1);
  await follow("orders");
  const currency = page.locator(".grid tr", { hasText: "currency" });
  assert.match(await currency.locator(".since").innerText(), /2026-03-30\s+still failing/);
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
  await press("Search");
  await page.waitForURL(/q=/);
  assert.equal(await page.getByLabel("Search feeds").inputValue(), text);
  await look("hostile-feeds");
  await follow(text);
  assert.equal(await page.title(), `${text} · Sluice`);
  await look("hostile-contract");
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

  await follow("Try");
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
