// A real Keycloak on loopback, with one realm: a client, a group, a role and two people.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import path from "node:path";
import { createInterface } from "node:readline";

export const CLIENT = { id: "lakeward", secret: "dummy-secret-of-the-client" };
export const PASSWORD = "dummy-secret-of-a-person";

export interface Keycloak {
  issuer: string;
  stop: () => void;
}

function person(username: string, more: object): object {
  const names = { username, firstName: username, lastName: username, email: `${username}@example.org` };
  return {
    ...names,
    emailVerified: true,
    enabled: true,
    credentials: [{ type: "password", value: PASSWORD }],
    ...more,
  };
}

// The mapper has the settings that Keycloak's console suggests, so a group is named by its path.
const GROUPS = { "claim.name": "groups", "full.path": "true", "id.token.claim": "true" };
const REALM = {
  realm: "lake",
  enabled: true,
  groups: [{ name: "compliance" }],
  roles: { realm: [{ name: "upkeep" }] },
  users: [person("auditor", { groups: ["/compliance"] }), person("operator", { realmRoles: ["upkeep"] })],
  clients: [
    {
      clientId: CLIENT.id,
      secret: CLIENT.secret,
      // Keycloak takes any port of a loopback address.
      redirectUris: ["http://127.0.0.1/sign-in/callback"],
      protocolMappers: [
        { name: "groups", protocol: "openid-connect", protocolMapper: "oidc-group-membership-mapper", config: GROUPS },
      ],
    },
  ],
};

async function freePort(): Promise<number> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

export async function startKeycloak(folder: string): Promise<Keycloak> {
  const services = process.env.LAKEWARD_SERVICES;
  if (!services) throw new Error("LAKEWARD_SERVICES is not set. Run scripts/test services, which installs Keycloak.");
  const distributions = path.join(services, "distributions");
  const name = readdirSync(distributions).find((each) => /^keycloak-[\d.]+$/.test(each)) ?? "keycloak";
  // It writes into its own folder.
  cpSync(path.join(distributions, name), folder, { recursive: true });
  mkdirSync(path.join(folder, "data/import"), { recursive: true });
  writeFileSync(path.join(folder, "data/import/lake-realm.json"), JSON.stringify(REALM));

  const port = await freePort();
  const options = ["start-dev", "--import-realm", "--http-host=127.0.0.1", `--http-port=${port}`];
  const child = spawn(path.join(folder, "bin/kc.sh"), options, {
    env: { ...process.env, JAVA_HOME: process.env.LAKEWARD_NEW_JAVA, JAVA_OPTS_APPEND: "-XX:TieredStopAtLevel=1" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  let log = "";
  for await (const line of createInterface(child.stdout)) {
    log += `${line}\n`;
    if (
      /Listening on|Bootstrap completed/.test(line) &&
      log.includes("Import finished") &&
      log.includes("Listening on")
    ) {
      child.stdout.resume();
      return { issuer: `http://127.0.0.1:${port}/realms/lake`, stop: () => void child.kill("SIGKILL") };
    }
  }
  throw new Error(`Keycloak did not start:\n${log}`);
}
