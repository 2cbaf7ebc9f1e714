# Six copies of a web server, two in each zone. The shell expands $PORT.
kind: Service
name: chat
copies: 6
command: [sh, -c, "exec python3 -m http.server --bind 127.0.0.1 $PORT"]
resources: {gpus: 1}
readiness: {http: /}
