tools:
  - name: warehouse/book-shipment
    description: |-
      Book a shipment, and reserve a slot at the loading dock for the carrier that will collect it.

      Fails if the dock is closed.
    inputSchema:
      type: object
      properties:
        from: {$ref: "#/$defs/Address"}
        to:
          allOf:
            - $ref: "#/$defs/Address"
            - properties: {doorCode: {type: string}}
        parcels:
          type: array
          minItems: 1
          items:
            type: object
            properties:
              sizeCm:
                type: array
                prefixItems: [{type: number}, {type: number}, {type: number}]
                items: false
                minItems: 3
              weightKg: {type: number, exclusiveMinimum: 0, maximum: 31.5}
            required: [weightKg]
        service: {$ref: "#/$defs/Service"}
        labels: {type: object, additionalProperties: {type: string, maxLength: 40}, default: {}}
        retries: {type: integer, default: few}
        customs: {$ref: "https://schemas.invalid/customs.json", description: For exports.}
      required: [from, to, parcels]
      $defs:
        Address:
          type: object
          description: Somewhere that a van can stop.
          properties:
            street: {type: string}
            country: {type: string, pattern: "^[A-Z]{2}$"}
          required: [street, country]
        Service: {enum: [standard, express], default: standard}
    outputSchema:
      type: array
      items:
        type: object
        properties: {trackingId: {type: string}, eta: {type: string, format: date-time}}
        required: [trackingId]
  - name: import
    description: Store a document.
    annotations: {idempotentHint: true}
    inputSchema:
      $schema: "http://json-schema.org/draft-04/schema#"
      type: object
      properties:
        document: {$ref: "#/definitions/value"}
        version: {type: integer, minimum: 0, exclusiveMinimum: true}
        url: {type: string}
      oneOf: [{required: [document]}, {required: [url]}]
      definitions:
        value:
          anyOf:
            - {type: [string, number]}
            - {type: array, items: {$ref: "#/definitions/value"}}
  - name: ping
