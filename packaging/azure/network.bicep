// Two subnets with no way in from the internet: one for the machines, and one for the file server and
// the VM that becomes the image.

param location string
param addressSpace string
param sitePrefixes string[]
param dnsServers string[]
param natGatewayId string

var bits = parseCidr(addressSpace).cidr
var machinesPrefix = cidrSubnet(addressSpace, bits + 1, 1)
var serversPrefix = cidrSubnet(addressSpace, 28, 0)

var guards = [
  {
    name: 'machines'
    admits: [
      // slurmd's port is the site's choice, and MPI's ranks listen on any.
      { name: 'site', from: sitePrefixes, protocol: 'Tcp', port: '*' }
      { name: 'machines', from: [machinesPrefix], protocol: '*', port: '*' }
    ]
  }
  {
    name: 'servers'
    admits: [
      { name: 'ssh', from: sitePrefixes, protocol: 'Tcp', port: '22' }
      // NFS believes the uid that a client states, so only the machines may speak it.
      { name: 'nfs', from: [machinesPrefix], protocol: 'Tcp', port: '2049' }
    ]
  }
]

func rule(name string, priority int, properties object) object => {
  name: name
  properties: union({ priority: priority, direction: 'Inbound', sourcePortRange: '*', destinationAddressPrefix: '*' }, properties)
}

// Azure's own rules would admit the whole hub, and everything that is peered with it.
var refusal = rule('nothing-else', 4000, {
  access: 'Deny'
  protocol: '*'
  sourceAddressPrefix: '*'
  destinationPortRange: '*'
})

resource rules 'Microsoft.Network/networkSecurityGroups@2023-11-01' = [
  for guard in guards: {
    name: 'azburst-${guard.name}'
    location: location
    properties: {
      securityRules: concat(
        map(guard.admits, (admitted, index) => rule(admitted.name, 100 + index, {
          access: 'Allow'
          protocol: admitted.protocol
          sourceAddressPrefixes: admitted.from
          destinationPortRange: admitted.port
        })),
        [refusal]
      )
    }
  }
]

resource network 'Microsoft.Network/virtualNetworks@2023-11-01' = {
  name: 'azburst'
  location: location
  properties: {
    addressSpace: { addressPrefixes: [addressSpace] }
    dhcpOptions: { dnsServers: dnsServers }
    subnets: [
      {
        name: 'machines'
        properties: {
          addressPrefix: machinesPrefix
          defaultOutboundAccess: false
          networkSecurityGroup: { id: rules[0].id }
        }
      }
      {
        name: 'servers'
        properties: {
          addressPrefix: serversPrefix
          defaultOutboundAccess: false
          networkSecurityGroup: { id: rules[1].id }
          natGateway: empty(natGatewayId) ? null : { id: natGatewayId }
        }
      }
    ]
  }
}

output id string = network.id
output name string = network.name
output machinesSubnet string = '${network.id}/subnets/machines'
output serversSubnet string = '${network.id}/subnets/servers'
output machinesPrefix string = machinesPrefix
// Azure keeps a subnet's first addresses for itself.
output fileServerAddress string = cidrHost(serversPrefix, 3)
