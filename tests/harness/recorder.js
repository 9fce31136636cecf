// Notes each whole request as a line of JSON, and then answers it.
const fs = require("fs");
const http = require("http");

const [host, port, path] = process.argv.slice(2);

http.createServer((request, response) => {
  const pieces = [];
  request.on("data", (piece) => pieces.push(piece));
  request.on("end", () => {
    const body = Buffer.concat(pieces).toString("hex");
    fs.appendFileSync(path, JSON.stringify([request.method, request.url, body]) + "\n");
    response.end();
  });
}).listen(Number(port), host);
