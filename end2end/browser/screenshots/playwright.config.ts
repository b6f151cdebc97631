// The tests' settings, for this folder and with JavaScript on.
import { defineConfig } from "@playwright/test";

import config from "../playwright.config";

export default defineConfig({ ...config, testDir: ".", projects: [{ name: "screenshots" }] });
