// Someone on call, an owner and a vendor use the pages. `tests/it/daily_work/mod.rs` describes the feed's 90 days.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";

import { api, csv, SLUICE_URL, visitor } from "./browser.js";
import { startProvider } from "./provider.js";

const { ISSUER = "", VENDOR_KEY = "" } = process.env;
const provider = startProvider(ISSUER, SLUICE_URL);
after(() => provider.close().closeAllConnections());

type Visitor = Awaited<ReturnType<typeof visitor>>;

async function signInAs({ page, follow }: Visitor, account: string, route: string): Promise<void> {
  await page.goto(route);
  await follow("single sign-on");
  await page.getByLabel("Account").fill(account);
  await Promise.all([page.waitForURL((url) => url.origin === SLUICE_URL), page.keyboard.press("Enter")]);
}

async function signInAsVendor({ page, press, see }: Visitor): Promise<void> {
  await page.goto("/sign-in");
  await page.getByLabel("API key").fill(VENDOR_KEY);
  await press("Sign in with the key");
  await see("Closing prices");
}

/** Downloads a CSV file, and returns the first cell below its header. */
async function firstCell({ page }: Visitor, name: string): Promise<string> {
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name, exact: true }).click()]);
  return readFileSync(await file.path(), "utf8").split("\n")[1].split(",")[0];
}

const statusOf = async (contract: string, partition: string) => (await api(`/contracts/${contract}/partitions/${partition}`)).status;
const count = async (query: string) => (await api(`/validations?limit=500&${query}`)).items.length;

const onCall = await visitor();
const owner = await visitor();
const vendor = await visitor();

test("only someone whom the issuer knows, and gives a role, is signed in", async () => {
  for (const [account, cause] of [["nobody", "no such account"], ["visitor", "visitor@example.org has no role"]]) {
    const stranger = await visitor();
    await signInAs(stranger, account, "/holds");
    await stranger.see(cause);
    assert.equal((await stranger.page.goto("/holds"))?.status(), 401);
  }
  await onCall.page.goto("/sign-in");
  await onCall.look("sign-in-with-issuer");
});

test("a code works only in the browser that asked for it, with its state, nonce and verifier, and only once", async () => {
  const { page } = await visitor();
  const step = async (url: string) => page.request.get(url, { maxRedirects: 0, headers: { Accept: "text/html" } });
  const locationOf = async (url: string) => new URL((await step(url)).headers().location, url).href;
  /** Goes through the provider, and stops before Sluice redeems the code. */
  async function callbackUrl(change: (query: URLSearchParams) => void = () => {}): Promise<string> {
    const start = new URL(await locationOf(`${SLUICE_URL}/sign-in/oidc?next=//example.org`));
    assert.equal(start.searchParams.get("code_challenge_method"), "S256");
    change(start.searchParams);
    let url = await locationOf(start.href);
    while (url.startsWith(ISSUER)) url = await locationOf(url.includes("/interaction/") ? `${url}?account=on-call` : url);
    return url;
  }
  const refusal = async (url: string) => {
    const answer = await step(url);
    assert.equal(answer.status(), 401);
    return answer.text();
  };

  assert.match(await refusal(await callbackUrl((query) => query.set("state", "other"))), /not started in this browser/);
  assert.match(await refusal(await callbackUrl((query) => query.set("nonce", "other"))), /issued for another sign-in/);
  assert.match(await refusal(await callbackUrl((query) => query.set("code_challenge", "x".repeat(43)))), /invalid_grant/);
  const url = await callbackUrl();
  assert.equal((await fetch(url, { redirect: "manual" })).status, 401);
  assert.equal((await step(url)).headers().location, "/");
  assert.equal((await step(`${SLUICE_URL}/v1/holds`)).status(), 200);
  await refusal(url);
});

test("whoever is on call sees what is held, why and since when", async () => {
  const { page, see, follow, press, look } = onCall;
  await signInAs(onCall, "on-call", "/");
  await see("on-call@example.org");
  const status = (feed: string) => page.locator(".feeds tr", { hasText: feed }).last().locator(".status .badge").innerText();
  assert.match(await status("Closing prices"), /3 held/);
  assert.match(await status("trades"), /1 held/);
  await look("on-call-feeds");

  await follow("2 to decide");
  for (const text of ["Showing only", "Held since 2026-03-31 17:10 UTC", "has been failing since 2026-02-24"]) await see(text);
  assert.equal(await page.locator(".hold").count(), 2);
  await look("on-call-holds");
  await follow("Read the report");
  await see(/Failing since 2026-02-24\.\s+It first broke in 2026-01-10/);
  await look("on-call-report");
  assert.equal(await firstCell(onCall, "Invalid rows, as sent"), "=B0");
  assert.equal(await firstCell(onCall, "Invalid rows, for a spreadsheet"), "'=B0");

  await page.goto("/contracts/prices");
  const rows = page.locator(".grid tbody tr");
  assert.match(await rows.nth(1).innerText(), /price is greater than 0.*failing since\s+2026-02-24;\s+first broke in 2026-01-10/s);
  assert.match(await rows.nth(2).innerText(), /venue.*mended; broke in\s+2026-03-06/s);
  assert.deepEqual([await rows.nth(1).locator(".current").count(), await rows.nth(2).locator(".current").count()], [30, 0]);
  await look("on-call-contract");

  await follow("Partitions");
  assert.match(await page.locator(".partitions tr", { hasText: "2026-03-21" }).innerText(), /missing/);
  for (const [date, answer] of [["2026-03-21", "No. No batch"], ["2026-03-27", "Yes, with care"], ["2026-01-10", "Yes. Its batch"]]) {
    await page.getByLabel("May I load this date?").fill(date);
    await press("Ask");
    await see(answer);
  }
  await look("on-call-partitions");
  await page.getByLabel("Status").selectOption("held");
  await Promise.all([page.waitForURL(/status=held/), press("Filter")]);
  assert.deepEqual(await page.locator(".partitions a.strong").allInnerTexts(), ["2026-03-31", "2026-03-30", "2026-03-28"]);
});

test("a decision names the person, also after a double click", async () => {
  const { page, see, follow, press, look } = onCall;
  await page.goto("/holds?contract=prices");
  await page.getByLabel("Reason").first().fill("The vendor has confirmed it.");
  // The first answer is held back until the second click has sent the form again.
  let sent = 0;
  await page.route("**/decisions", async (route) => (sent++ ? route.continue() : void (await route.fetch({ maxRedirects: 0 }))));
  await page.evaluate(`{
    const button = document.querySelector("[value=release]");
    button.click();
    setTimeout(() => button.click(), 300);
  }`);
  await see("Released by on-call@example.org (oidc:on-call)");
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await see("Showing only");
  await look("on-call-decided");
  const { decisions } = (await api("/contracts/prices/partitions/2026-03-31")).batch;
  assert.deepEqual([sent, decisions.length, decisions[0].decided_by], [2, 1, "oidc:on-call"]);

  await follow("Read the report");
  await page.getByText("Waive a check").click();
  await page.getByLabel("Why it is waived").fill("Until the vendor's fix.");
  await look("on-call-waive");
  await press("Waive");
  await see("Made by oidc:on-call");
  await Promise.all([page.waitForEvent("load"), press("Revoke")]);
  assert.deepEqual((await api("/contracts/prices/waivers")).items, []);

  await page.goto("/validations?partition=2026-02-02");
  await follow("prices 2026-02-02");
  assert.equal(await firstCell(onCall, "Valid rows, to load"), "=B0");
  assert.equal(await firstCell(onCall, "Valid rows, for a spreadsheet"), "'=B0");
  await page.getByText("Take this batch back").click();
  await page.getByLabel("Reason").fill("These were the prices of the day before.");
  await press("Recall");
  await see("Validations that relied on this batch");
  await look("on-call-recalled");
  assert.equal(await statusOf("prices", "2026-02-02"), "held");

  await follow("References");
  await follow("venues");
  await page.getByLabel("File").setInputFiles(csv("venue\nXPAR\nXLON\nXNYS\n"));
  await press("Store");
  await see("version 2");
  await look("on-call-references");
});

test("an owner filters by owner, and pages through all history", async () => {
  const { page, see, follow, press, look } = owner;
  await signInAs(owner, "treasurer", "/validations?contract=prices");
  await page.locator(".validations").waitFor();
  const listed = () => page.locator(".list tbody tr").count();
  assert.equal(await listed(), 50);
  await look("owner-validations");
  await Promise.all([page.waitForURL(/cursor=/), follow("Next page")]);
  assert.equal(await listed(), 40);
  await see("prices 2026-01-01");

  await follow("Checks");
  await page.getByLabel("Status").selectOption("failed");
  await page.getByLabel("Column").fill("venue");
  await Promise.all([page.waitForURL(/column=venue/), press("Filter")]);
  assert.equal(await listed(), 4);
  await look("owner-checks");
  await page.goto("/");
  await Promise.all([page.waitForURL(/owner=/), follow("treasury")]);
  assert.deepEqual(await page.locator(".feeds a.strong").allInnerTexts(), ["trades", "rates"]);
  await look("owner-feeds");
  await follow("Holds");
  await page.getByLabel("Owner").fill("treasury");
  await Promise.all([page.waitForURL(/owner=/), press("Filter")]);
  assert.equal(await page.locator(".hold").count(), 1);
  await follow("Read the report");
  await see("because you lack the right to see");
  await look("owner-report");
});

test("a vendor uploads a batch, sees its progress and lands on the report", async () => {
  const { page, see, follow, press, look } = vendor;
  await signInAsVendor(vendor);
  await follow("prices");
  const rows = Array.from({ length: 40_000 }, (_, row) => `B${row},101.5,XPAR,${row ? "ann" : "Bob 1"}\n`);
  await page.getByLabel("File", { exact: true }).setInputFiles(csv(`id,price,venue,trader\n${rows.join("")}`));
  await page.getByRole("textbox", { name: "Partition" }).fill("1 April");
  await press("Deliver");
  await see("does not fit the pattern");
  await look("vendor-refused");

  const network = await page.context().newCDPSession(page);
  const throttle = (uploadThroughput: number) =>
    network.send("Network.emulateNetworkConditions", { offline: false, latency: 0, downloadThroughput: -1, uploadThroughput });
  await throttle(300_000);
  await page.getByRole("textbox", { name: "Partition" }).fill("2026-04-01");
  await press("Deliver");
  await see(/Sending: [1-9]\d?%/);
  await throttle(-1);
  await see("The partition 2026-04-01 is");
  await see("An owner of the contract can release or reject it");
  await look("vendor-report");
  await onCall.page.goto(page.url());
  await onCall.see("because the contract marks their column as sensitive");
  assert.equal(await statusOf("prices", "2026-04-01"), "held");
});

test("a vendor without JavaScript delivers one of several datasets", async () => {
  const plain = await visitor(false);
  const { page, see, follow, press } = plain;
  await signInAsVendor(plain);
  await follow("rates");
  await page.getByRole("combobox", { name: "Dataset" }).selectOption("forward");
  await page.getByRole("textbox", { name: "Partition" }).fill("2026-04-01");
  await page.getByLabel("File", { exact: true }).setInputFiles(csv("pair,points\nEURUSD,12\n"));
  await press("Deliver");
  await see("The partition 2026-04-01 is");
  assert.equal(await statusOf("rates", "2026-04-01?dataset=forward"), "clear");
  await vendor.page.goto("/contracts/rates/partitions?dataset=forward");
  await vendor.look("vendor-partitions");
});

test("a preview is plainly no delivery, and its verdict goes when the contract is edited", async () => {
  const { page, see, look } = vendor;
  const before = await count("");
  await page.goto("/contracts/prices");
  await page.locator("#upload").getByRole("link", { name: "Try" }).click();
  const editor = page.getByLabel("Edit the contract");
  await editor.fill((await editor.inputValue()).replace(/ {2}- col_vals_in_reference.*\n/, ""));
  await page.getByLabel("Drop a file").setInputFiles(csv("id,price,venue,trader\nB1,-1,XPAR,ann\n"));
  for (const text of ["This page delivers nothing", "It was not delivered", "Deliver it on the feed's page", "Preview:"]) await see(text);
  await look("vendor-try");
  await editor.pressSequentially("#");
  assert.equal(await page.locator("main .badge").count(), 0);
  assert.equal(await count(""), before);
});

test("trying the upload route in the API's page twice delivers nothing", async () => {
  const { page, press } = onCall;
  await page.goto("/docs/");
  await page.getByText("Validate an uploaded batch").click();
  await press("Try it out");
  const requests = [];
  for (const attempt of [1, 2]) {
    await page.locator(".opblock-body input[type=file]").setInputFiles(csv(`id,price\na,${attempt}\n`));
    const [answer] = await Promise.all([page.waitForResponse(/trades\/validations/), press("Execute")]);
    requests.push([answer.status(), (await answer.json()).batch.partition, answer.request().headers()["idempotency-key"]]);
  }
  assert.deepEqual(requests, [[201, null, undefined], [201, null, undefined]]);
});
