// Node clients for the proxy's tests. Usage: proxy_client.js websocket|burst HOST [COUNT]
const http = require("http");

const [, , name, target, count] = process.argv;
const { hostname: host, port } = new URL(process.env.http_proxy);
const get = (page, headers) => http.get({ host, port, path: `http://${target}/${page}`, headers });

function websocket() {
  const key = "dGhlIHNhbXBsZSBub25jZQ==";
  const request = get("websocket", { Connection: "keep-alive, Upgrade", Upgrade: "websocket", "Sec-WebSocket-Key": key });
  request.on("response", (response) => response.pipe(process.stdout));
  request.on("upgrade", (response, socket) => {
    console.log(response.headers.connection, response.headers["sec-websocket-accept"]);
    socket.write(Buffer.from([0x81, 0x82, 0, 0, 0, 0, ...Buffer.from("hi")]));
    socket.on("data", (frame) => {
      console.log(frame.subarray(2).toString());
      socket.end();
    });
  });
}

async function burst() {
  const status = () => new Promise((resolve) => get("hello").on("response", (r) => resolve(r.resume().statusCode)));
  const statuses = await Promise.all(Array.from({ length: Number(count) }, status));
  console.log(statuses.filter((code) => code === 200).length);
}

({ websocket, burst })[name]();
