import { defineConfig } from "vite";
import { VitePWA } from "vite-plugin-pwa";

export default defineConfig({
  build: {
    rolldownOptions: {
      // "use client" means nothing in an app that is not rendered on a server.
      checks: { moduleLevelDirective: false },
    },
  },
  plugins: [
    // The service worker, with which the page and the library's WebAssembly load offline.
    VitePWA({
      manifest: {
        name: "Tracker",
        short_name: "Tracker",
        description: "An issue tracker that works offline",
        theme_color: "#4f46e5",
        icons: [{ src: "icon.svg", sizes: "any", type: "image/svg+xml" }],
      },
      workbox: {
        globPatterns: ["**/*.{html,js,css,wasm}", "**/inter-latin-wght-*.woff2"],
        maximumFileSizeToCacheInBytes: 8 << 20,
        // The hub's own pages, when it serves the app.
        navigateFallbackDenylist: [/^\/v1\//, /^\/inspector/],
        clientsClaim: true,
      },
    }),
  ],
});
