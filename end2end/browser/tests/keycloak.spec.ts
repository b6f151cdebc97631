// Sign-in through a real Keycloak, with its groups and its roles.
import path from "node:path";

import { test as base, expect } from "../support/fixtures";
import { CLIENT, PASSWORD, startKeycloak, type Keycloak } from "../support/keycloak";
import { follow } from "../support/pages";
import { configured } from "../support/people";

const test = base.extend<object, { keycloak: Keycloak }>({
  keycloak: [
    async ({ scratch }, use) => {
      const keycloak = await startKeycloak(path.join(scratch, "keycloak"));
      await use(keycloak);
      keycloak.stop();
    },
    { scope: "worker", timeout: 600_000 },
  ],
});

const PEOPLE = [
  { name: "auditor", claim: "groups", tables: ["customers", "orders"] },
  { name: "operator", claim: "realm_access.roles", tables: ["clicks"] },
];

for (const { name, claim, tables } of PEOPLE) {
  test(`${claim} give roles @service`, async ({ page, keycloak, lakeward, demo, serve, expectedStatuses }) => {
    expectedStatuses.push(401);
    const settings = `
      [oidc]
      issuer = "${keycloak.issuer}"
      client_id = "${CLIENT.id}"
      client_secret_env = "CLIENT_SECRET"
      groups_claim = "${claim}"
      [roles.groups]
      "/compliance" = ["auditor@prod.sales"]
      upkeep = ["operator@prod.web"]`;
    lakeward.environment.CLIENT_SECRET = CLIENT.secret;
    await serve(...configured(lakeward, demo.warehouse, settings));

    await follow(page, "Sign in with your organisation");
    await page.getByLabel("Username").fill(name);
    await page.getByLabel("Password", { exact: true }).fill(PASSWORD);
    await page.getByRole("button", { name: "Sign In" }).click();

    const sidebar = page.getByRole("navigation", { name: "Main" });
    await expect(sidebar).toContainText(`${name}@example.org`);
    await expect(sidebar.locator(".tables a")).toHaveText(tables);
  });
}
