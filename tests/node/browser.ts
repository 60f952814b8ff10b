// What the browser tests share: Chromium, and a visitor who notices anything that a page must not do.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, afterEach } from "node:test";

import { chromium } from "playwright-core";

export const { SLUICE_URL = "", SLUICE_KEY = "" } = process.env;
const { SLUICE_SCREENSHOTS, ISSUER } = process.env;

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

const complaints: string[] = [];
afterEach(() => assert.deepEqual(complaints.splice(0), []));

export const csv = (text: string) => ({ name: "batch.csv", mimeType: "text/csv", buffer: Buffer.from(text) });

export async function api(route: string, body?: unknown, method = body === undefined ? "GET" : "POST") {
  const answer = await fetch(`${SLUICE_URL}/v1${route}`, {
    method,
    headers: { Authorization: `Bearer ${SLUICE_KEY}` },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
  assert.ok(answer.ok, await answer.clone().text());
  return answer.json();
}

/** Opens a browser window with cookies of its own. */
export async function visitor(javaScriptEnabled = true) {
  const page = await browser.newPage({ baseURL: SLUICE_URL, viewport: { width: 1200, height: 800 }, javaScriptEnabled });
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("dialog", (dialog) => complaints.push(`a dialog: ${dialog.message()}`));
  page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && complaints.push(line.text()));
  page.on("request", (request) => {
    const isOwn = [SLUICE_URL, ISSUER, "data:", "file:"].some((start) => start && request.url().startsWith(start));
    if (!isOwn) complaints.push(request.url());
  });
  return {
    page,
    see: (text: string | RegExp) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    follow: (name: string) => page.getByRole("link", { name }).first().click(),
    press: (name: string) => page.getByRole("button", { name }).first().click(),

    /** At each width, nothing sticks out of the page, and no user's text has become an element. */
    async look(name: string): Promise<void> {
      await page.waitForLoadState();
      for (const width of [375, 1200]) {
        await page.setViewportSize({ width, height: 800 });
        if (SLUICE_SCREENSHOTS) await page.screenshot({ path: `${SLUICE_SCREENSHOTS}/${name}-${width}.png`, fullPage: true });
        assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, name);
      }
      assert.equal(await page.locator("img, [onerror], main script").count(), 0, name);
    },
  };
}
