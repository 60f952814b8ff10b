// Calls a live server through the types that openapi-typescript has generated.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import createClient from "openapi-fetch";

import type { paths } from "./generated/sluice.js";

const { SLUICE_URL, SLUICE_KEY, FILES } = process.env;
const sluice = createClient<paths>({ baseUrl: SLUICE_URL, headers: { Authorization: `Bearer ${SLUICE_KEY}` } });

const registered = await sluice.POST("/v1/contracts", {
  body: { name: "trades", version: "1.0.0", steps: [{ col_vals_gt: { columns: "price", value: 0 } }] },
});
assert.equal(registered.data?.version, "1.0.0");

const ids: string[] = [];
for (const partition of ["1", "2", "3"]) {
  const accepted = await sluice.POST("/v1/contracts/{name}/validations", {
    params: { path: { name: "trades" }, query: { partition, wait: 0 } },
    // The generator types bytes as a string, so they come from the serializer.
    body: "",
    bodySerializer: () => readFileSync(`${FILES}/bad.parquet`),
    headers: { "Content-Type": "application/octet-stream" },
  });
  assert.ok(accepted.data);
  const { data: report } = await sluice.GET("/v1/validations/{id}", {
    params: { path: { id: accepted.data.id }, query: { wait: 100 } },
  });
  assert.deepEqual([report?.verdict, report?.batch.format, report?.checks[0].samples[0].row], ["failed", "parquet", 2]);
  ids.unshift(accepted.data.id);
}

const pages: string[][] = [];
let cursor: string | undefined;
do {
  const { data: page } = await sluice.GET("/v1/validations", { params: { query: { limit: 2, cursor } } });
  assert.ok(page);
  pages.push(page.items.map((item) => item.id));
  cursor = page.next ?? undefined;
} while (cursor);
assert.deepEqual(pages, [ids.slice(0, 2), ids.slice(2)]);

const { error: problem } = await sluice.GET("/v1/contracts/{name}", { params: { path: { name: "trdaes" } } });
assert.deepEqual([problem?.status, problem?.type], [404, "urn:sluice:problem:not-found"]);
